/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The read-only look at a call's arguments, for --messages.
 *
 * No call with a signature takes or returns a floating-point value, so this code is free to use
 * vector registers, unlike the rest of a call's path.
 */
#ifndef MPITRACE_MESSAGES_MESSAGES_H
#define MPITRACE_MESSAGES_MESSAGES_H

#include "calls.h"
#include "reader.h"
#include "sites.h"

#pragma GCC visibility push(hidden)

/* Set while the recorder itself is calling the library. */
extern THREAD_LOCAL bool mpitrace_is_querying;

/* Indexed by `enum fast_path`. A step is NULL where there is nothing to read. */
extern const struct reading_steps {
    bool (*at_entry)(struct call *call);
    void (*at_return)(const struct call *call, int32_t result);
} mpitrace_reading_steps[];

static inline __attribute__((always_inline)) const struct reading_steps *
steps_for(const struct call *call)
{
    return &mpitrace_reading_steps[mpitrace_signatures[call->signature].fast_path];
}

/* Returns true, for the trampoline. */
static inline __attribute__((always_inline)) bool mpitrace_messages_enter(struct call *call)
{
    const struct reading_steps *steps = steps_for(call);
    call->frees_before = __atomic_load_n(&mpitrace_frees, __ATOMIC_RELAXED);
    return steps->at_entry ? steps->at_entry(call) : true;
}

static inline __attribute__((always_inline)) void mpitrace_messages_leave(const struct call *call,
                                                                          int32_t result)
{
    const struct reading_steps *steps = steps_for(call);
    if (steps->at_return)
        steps->at_return(call, result);
}

/* For a call that is not recorded, and may yet free a handle. */
void mpitrace_messages_pass(struct call *call, const struct hook *hook);

#pragma GCC visibility pop
#endif
