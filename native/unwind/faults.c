#include "faults.h"

#include "process.h"

enum { LEAST_FAULTS_A_SECOND = 1000, STACK_BYTES = 7680, RING_SAMPLES = 4 };

#define SHORTEST_WATCH (200 * MILLISECOND)

void faults_fit(struct faults *faults, pid_t pid, int64_t interval, bool is_prompt)
{
    struct thread_status status;
    int64_t at = now();
    if (at - faults->counted_at < SHORTEST_WATCH + 4 * interval ||
        !thread_status(pid, pid, &status))
        return;
    double rate =
        (double)(status.minor_faults - faults->counted) / (double)(at - faults->counted_at);
    bool are_many = faults->counted_at && rate * SECOND >= LEAST_FAULTS_A_SECOND;
    faults->counted = status.minor_faults;
    faults->counted_at = at;
    /* Odd, so that it keeps step with no buffer. */
    int64_t period = are_many ? (int64_t)(rate * (double)interval) | 1 : 0;
    if (period && period <= 2 * faults->period && 2 * period >= faults->period)
        return;
    ring_close(&faults->ring);
    faults->period = period;
    if (period)
        ring_open_faults(&faults->ring, pid, period, STACK_BYTES, RING_SAMPLES, is_prompt);
}
