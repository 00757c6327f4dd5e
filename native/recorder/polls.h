/* SPDX-License-Identifier: Apache-2.0 */
/*
 * In a tight loop of short polls, every call is counted and only some are timed. A run of untimed
 * ones lies between two timestamps a few microseconds apart, and each of its calls is charged what
 * its site's latest sample took.
 *
 * Two things keep a rare long call from being missed. One that spans a tick of the kernel's clock
 * is timed after all, from the start of its run. And the time of a run that took too long, in a
 * call or between two, is in doubt: every poll is timed while that exceeds 3% of the polls' time.
 */
#ifndef MPITRACE_RECORDER_POLLS_H
#define MPITRACE_RECORDER_POLLS_H

#include "calls.h"
#include "sites.h"

#pragma GCC visibility push(hidden)

#define KNOWN_POLLS 4
#define KNOWN_HANDLES 8

/* An untimed poll that the flight recorder has logged. Its repeats need no look-up and no entry. */
struct known_poll {
    uintptr_t return_address; /* 0 if unused */
    const uint64_t *stack_pointer;
    const struct hook *hook;
    struct site_link *link;
    struct mpitrace_site *site;
    struct mpitrace_operation *operation;
    /* These say what any poll asks. Of a handle, the low half serves. */
    uint64_t arguments[3];
    const char *requests;
    uint32_t count, width;
    uint32_t handles[KNOWN_HANDLES];
};

extern THREAD_LOCAL struct polling {
    bool is_in_run;
    bool is_sample;      /* the timed poll in flight stands for the untimed ones */
    uint32_t left;       /* untimed polls until the next sample */
    uint32_t first_left; /* as the run began */
    uint32_t stride;     /* how many lie between two samples, on average */
    uint32_t random;
    uint64_t kernel_tick;
    /* When the latest timed poll began, and when it ended, which is when a run begins. */
    uint64_t entered_at, returned_at;
    /* What the hook's entry adds to a timed poll that is no sample. */
    uint64_t entry_ns;
    /* The polls' time, less a multiple of the time in doubt. */
    int64_t trusted_ns;
    /* The runs' time, less what their calls were charged. */
    uint64_t uncharged_ns;
    /* Which of these the thread's first frame describes, and whether one has an array. */
    const struct known_poll *framed;
    bool has_array;
    uint32_t known_count;
    struct known_poll known[KNOWN_POLLS];
} mpitrace_polling;

/* Like mpitrace_enter and mpitrace_leave, for a HOOK_POLL. */
bool mpitrace_enter_poll(struct call *call, const struct hook *hook, const uint64_t *stack_pointer,
                         uintptr_t return_address);
void mpitrace_leave_poll(struct call *call, int32_t result);

/* Comes before any timed call, if the thread `is_in_run`. */
void mpitrace_end_run(const struct mpitrace_thread *thread, uint64_t at);

#pragma GCC visibility pop
#endif
