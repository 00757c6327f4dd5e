#include "awake.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

/* A thread that has blocked in a transfer is likely to do so again. */
enum { SPARED_SECONDS = 60 };

static uint64_t number_after(const char *text, const char *label)
{
    const char *found = strstr(text, label);
    return found ? strtoull(found + strlen(label), NULL, 10) : 0;
}

bool awake_check(struct awake *awake, pid_t pid, pid_t tid)
{
    char text[16384];
    uint64_t ran =
        thread_file(pid, tid, "schedstat", text, sizeof text) ? number_after(text, "") : 0;
    uint64_t bytes = thread_file(pid, tid, "io", text, sizeof text)
                         ? number_after(text, "rchar:") + number_after(text, "wchar:")
                         : 0;
    /* The state is read last, so that it is the freshest. */
    if (!thread_file(pid, tid, "status", text, sizeof text))
        return false;
    uint64_t sleeps = number_after(text, "\nvoluntary_ctxt_switches:");
    bool is_running = strstr(text, "\nState:\tR") != NULL;
    bool has_slept = sleeps > awake->sleeps;
    bool has_moved_data = bytes - awake->bytes > PIPE_BUF;
    if (has_slept || has_moved_data || !is_running)
        awake_note_sleep(awake, awake->is_known && has_slept && has_moved_data);
    awake->sleeps = sleeps;
    awake->bytes = bytes;
    awake->is_known = true;
    int64_t at = now();
    if (is_running && !awake->since) {
        awake->since = at;
        awake->ran_before = ran;
    }
    /* A thread that was woken but has had no CPU yet is still inside its system call. */
    return is_running && ran > awake->ran_before && at >= awake->spared_until &&
           at - awake->since >= AWAKE_MILLISECONDS * MILLISECOND;
}

void awake_note_sleep(struct awake *awake, bool in_transfer)
{
    awake->since = 0;
    if (in_transfer)
        awake->spared_until = now() + SPARED_SECONDS * SECOND;
}

void awake_note_stop(struct awake *awake)
{
    awake->sleeps++;
}
