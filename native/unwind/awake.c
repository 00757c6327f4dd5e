#include "awake.h"

#include <limits.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

/* A thread that has blocked in a transfer is likely to do so again. */
enum { SPARED_SECONDS = 60 };
/* One tick may be no more than the rounding of earlier time. */
enum { USER_TICKS = 2 };
/* The scheduler's own time slices are far longer, so a thread with such turns is yielding. */
enum { YIELDS = 4, YIELD_TURN = 50 * MICROSECOND };

/* One part in so many, at least. */
enum { USER_SHARE_OF_A_YIELDER = 50 };
/* Fields of schedstat. */
enum { RAN = 0, TURNS = 2 };

static uint64_t number_after(const char *text, const char *label)
{
    const char *found = strstr(text, label);
    return found ? strtoull(found + strlen(label), NULL, 10) : 0;
}

static uint64_t schedstat_field(pid_t pid, pid_t tid, int index)
{
    char text[128], *field = text;
    uint64_t value = 0;
    if (thread_file(pid, tid, "schedstat", text, sizeof text))
        for (int at = 0; at <= index; at++)
            value = strtoull(field, &field, 10);
    return value;
}

/* A thread that yields on a CPU of its own is never switched out, and so shows no turns. We join
 * it there for a moment, and see whether it keeps handing the CPU straight back. */
static bool yields_to_us(pid_t pid, pid_t tid, int cpu)
{
    enum { TRIES = 4 * YIELDS };
    cpu_set_t ours, theirs;
    CPU_ZERO(&theirs);
    CPU_SET((size_t)cpu, &theirs);
    if (sched_getaffinity(0, sizeof ours, &ours) != 0 ||
        sched_setaffinity(0, sizeof theirs, &theirs) != 0)
        return false;
    uint64_t ran = schedstat_field(pid, tid, RAN), turns = schedstat_field(pid, tid, TURNS);
    int64_t deadline = now() + MILLISECOND;
    for (int tries = 0; tries < TRIES && now() < deadline; tries++)
        sched_yield();
    ran = schedstat_field(pid, tid, RAN) - ran;
    turns = schedstat_field(pid, tid, TURNS) - turns;
    sched_setaffinity(0, sizeof ours, &ours);
    return turns >= YIELDS && ran < turns * YIELD_TURN;
}

bool awake_check(struct awake *awake, pid_t pid, pid_t tid)
{
    char text[16384];
    uint64_t ran = schedstat_field(pid, tid, RAN);
    uint64_t bytes = thread_file(pid, tid, "io", text, sizeof text)
                         ? number_after(text, "rchar:") + number_after(text, "wchar:")
                         : 0;
    struct thread_status times;
    /* The state is read last, so that it is the freshest. */
    if (!thread_status(pid, tid, &times) || !thread_file(pid, tid, "status", text, sizeof text))
        return false;
    uint64_t sleeps = number_after(text, "\nvoluntary_ctxt_switches:");
    uint64_t switches = number_after(text, "\nnonvoluntary_ctxt_switches:");
    bool is_running = strstr(text, "\nState:\tR") != NULL;
    bool has_slept = sleeps > awake->sleeps;
    bool has_moved_data = bytes - awake->bytes > PIPE_BUF;
    if (has_slept || has_moved_data || !is_running)
        awake_note_sleep(awake, awake->is_known && has_slept && has_moved_data);
    awake->sleeps = sleeps;
    awake->bytes = bytes;
    awake->is_known = true;
    int64_t at = now();
    if (!awake->since || times.system_ticks != awake->system_ticks)
        awake->ticks_before = times.cpu_ticks;
    uint64_t system_ticks_before = awake->system_ticks;
    awake->system_ticks = times.system_ticks;
    if (is_running && !awake->since) {
        awake->since = awake->counted_since = at;
        awake->ran_before = ran;
        awake->switches_before = switches;
    }
    /* A thread that is often in the kernel may be back there by the time that the stop arrives. */
    bool is_often_in_kernel = awake->is_in_kernel || 4 * times.system_ticks >= times.cpu_ticks;
    bool is_in_user_mode =
        !is_often_in_kernel && times.cpu_ticks >= awake->ticks_before + USER_TICKS;
    uint64_t turns = switches - awake->switches_before;
    uint64_t run = ran - awake->ran_before;
    bool is_yielding = turns >= YIELDS && run > 0 && run < turns * YIELD_TURN;
    /* The scheduler would give far more to a thread that wanted the CPU. */
    bool gives_way = is_yielding && 100 * run < (uint64_t)(at - awake->counted_since);
    bool is_long_enough = at - awake->since >= AWAKE_MILLISECONDS * MILLISECOND;
    /* Past yields must not vouch for a later call. */
    if (is_long_enough && turns >= YIELDS) {
        awake->counted_since = at;
        awake->ran_before = ran;
        awake->switches_before = switches;
    }
    if (!is_running || !is_long_enough || at < awake->spared_until)
        return false;
    if (is_in_user_mode || gives_way)
        return true;
    /* Frequent wake-ups of other threads give short turns too, even to one long system call. But
     * a thread that yields returns to user mode each time. */
    uint64_t user_ticks = times.cpu_ticks - times.system_ticks;
    if (user_ticks < USER_TICKS || USER_SHARE_OF_A_YIELDER * user_ticks < times.cpu_ticks)
        return false;
    return is_yielding ||
           (times.system_ticks != system_ticks_before && yields_to_us(pid, tid, times.cpu));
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
