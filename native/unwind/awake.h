/* Decides whether a running thread may be stopped.
 *
 * A stop acts on a system call as a signal does: it can make the call fail, start its timeout
 * again, or cut its transfer short. So a sleeping thread is never stopped. Nor is a running one,
 * until the kernel's counters show that it has been making no call that blocks or moves bulk data.
 */
#ifndef MPITRACE_AWAKE_H
#define MPITRACE_AWAKE_H

#include "process.h"

enum { AWAKE_MILLISECONDS = 10 };

/* One thread's record, zero at first. */
struct awake {
    int64_t since; /* 0 unless it was running at the latest check */
    int64_t spared_until;
    uint64_t ran_before, sleeps, bytes;
    bool is_known;
};

/* Reads the thread's counters. True if it has run, without sleeping, since a check that is at
 * least AWAKE_MILLISECONDS old. The answer goes stale at once, so ask right before the stop. */
bool awake_check(struct awake *awake, pid_t pid, pid_t tid);

/* The thread was found asleep. `in_transfer` says that a stop would have cut its call short. */
void awake_note_sleep(struct awake *awake, bool in_transfer);

/* The kernel counts our own stop as a sleep. */
void awake_note_stop(struct awake *awake);

#endif
