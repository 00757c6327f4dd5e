/* Decides whether a running thread may be stopped.
 *
 * A stop acts on a system call as a signal does: it can make the call fail, start its timeout
 * again, or cut its transfer short. So a sleeping thread is never stopped. Nor is a running one,
 * until the kernel's counters show that it runs in user mode, or does nothing but yield the CPU.
 */
#ifndef MPITRACE_AWAKE_H
#define MPITRACE_AWAKE_H

#include "process.h"

enum { AWAKE_MILLISECONDS = 10 };

/* One thread's record, zero at first. */
struct awake {
    int64_t since; /* 0 unless it was running at the latest check */
    int64_t spared_until;
    int64_t counted_since; /* when `ran_before` and `switches_before` were read */
    uint64_t ran_before, switches_before, ticks_before, system_ticks, sleeps, bytes;
    bool is_known;
    bool is_in_kernel; /* set by a caller whose perf event took no sample of it */
};

/* Reads the thread's counters. True if it has run in that way, without sleeping, since a check at
 * least AWAKE_MILLISECONDS old. The answer goes stale at once, so ask right before the stop. */
bool awake_check(struct awake *awake, pid_t pid, pid_t tid);

/* The thread was found asleep. `in_transfer` says that a stop would have cut its call short. */
void awake_note_sleep(struct awake *awake, bool in_transfer);

/* The kernel counts our own stop as a sleep. */
void awake_note_stop(struct awake *awake);

#endif
