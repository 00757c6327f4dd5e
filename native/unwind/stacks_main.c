/* mpitrace-stacks: captures and unwinds stacks. Its requests are
 *
 *   snapshot ...            see snapshot.h
 *   add PID START_TICKS     replies "refused PID ERRNO" if it cannot
 *   remove PID
 *   returns PID ADDRESS...  see sampler.h
 *   limit SAMPLES_PER_SECOND
 *   drain                   see sampler.h
 *   no-pauses               see forbid_pauses in pause.h
 */
#include "channel.h"
#include "confine.h"
#include "pause.h"
#include "process.h"
#include "ring.h"
#include "sampler.h"
#include "snapshot.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>

enum { STEP_SECONDS = 10 };

static void serve(char *request)
{
    char *rest = request + strcspn(request, " ");
    if (*rest)
        *rest++ = '\0';
    if (!strcmp(request, "snapshot")) {
        snapshot(rest);
    } else if (!strcmp(request, "add")) {
        pid_t pid = (pid_t)strtol(rest, &rest, 10);
        int error = sampler_add(pid, strtoull(rest, NULL, 10));
        if (error) {
            channel_print("refused\t%d\t%d", pid, error);
            channel_end_line();
        }
    } else if (!strcmp(request, "remove")) {
        sampler_remove((pid_t)strtol(rest, NULL, 10));
    } else if (!strcmp(request, "returns")) {
        sampler_set_hidden_returns(rest);
    } else if (!strcmp(request, "limit")) {
        sampler_limit(strtod(rest, NULL));
    } else if (!strcmp(request, "drain")) {
        sampler_drain();
    } else if (!strcmp(request, "no-pauses")) {
        forbid_pauses();
    }
}

int main(void)
{
    confine_init();
    prefer_low_latency();
    for (int64_t woke_at = now(), due = 0;;) {
        confine_time(STEP_SECONDS);
        if (now() >= due) {
            due = sampler_run(woke_at);
            /* Even when it cannot keep up, it leaves the CPU to the job for a while. */
            if (due < now() + MILLISECOND)
                due = now() + MILLISECOND;
        }
        confine_time(0);
        int64_t wait = due - now();
        wait = wait > 0 ? wait : 0;
        struct pollfd events[] = {{.fd = CHANNEL_FD, .events = POLLIN},
                                  {.fd = ring_bell(), .events = POLLIN}};
        ppoll(events, 2, &(struct timespec){wait / SECOND, wait % SECOND}, NULL);
        if (wait)
            woke_at = now();
        confine_time(STEP_SECONDS);
        if (events[1].revents)
            sampler_answer_bell();
        if (!events[0].revents)
            continue;
        int fd;
        char *request = channel_receive(&fd);
        if (!request)
            return 0;
        serve(request);
        confine_time(0);
        channel_end_reply();
        due = 0;
    }
}
