/* SPDX-License-Identifier: Apache-2.0 */
/* The steps of counting a call, which calls.c and polls.c share. */
#ifndef MPITRACE_RECORDER_CALL_STEPS_H
#define MPITRACE_RECORDER_CALL_STEPS_H

#include "calls.h"
#include "clock.h"
#include "samples.h"
#include "sites.h"
#include "trace.h"

#pragma GCC visibility push(hidden)

/* The paths that serve for every call. */
bool mpitrace_enter_any(struct call *call, const struct hook *hook, const uint64_t *stack_pointer,
                        uintptr_t return_address);
void mpitrace_leave_any(const struct call *call, int32_t result, uint32_t outcome);

INLINE uint64_t elapsed_ns(uint64_t from, uint64_t to)
{
    uint64_t ticks = to - from;
    /* So few ticks of any counter, from 1 MHz up, need no wide product. */
    if (!UNLIKELY(ticks >> 22))
        return ticks * mpitrace_clock.tick_ns_q32 >> 32;
    return to > from ? (uint64_t)((unsigned __int128)ticks * mpitrace_clock.tick_ns_q32 >> 32) : 0;
}

INLINE uint32_t bucket_of_ns(uint64_t ns)
{
    uint32_t bucket = 63 ^ __builtin_clzll(ns | 1);
    return UNLIKELY(ns >> MPITRACE_BUCKETS) ? MPITRACE_BUCKETS - 1 : bucket;
}

/*
 * Adds the previous call to the histogram, and keeps this call's bucket in the site's flags. A
 * store whose address depends on the clock that has just been read stalls the loads after it, which
 * would add a third to the cost of recording.
 */
INLINE void add_to_histogram(struct mpitrace_site *site, uint64_t ns)
{
    uint32_t bucket = bucket_of_ns(ns);
    uint32_t flags = site->flags;
    PUBLISH(site->flags, flags % MPITRACE_SITE_LATEST + (bucket + 1) * MPITRACE_SITE_LATEST);
    if (!UNLIKELY(flags < MPITRACE_SITE_LATEST))
        site->histogram[flags / MPITRACE_SITE_LATEST - 1]++;
}

INLINE void add_return(struct mpitrace_site *site, uint64_t ns, uint64_t returned_at,
                       int32_t result)
{
    if (UNLIKELY(result))
        site->errors++;
    site->last_seen = returned_at;
    site->total_ns += ns;
    /* Zero stands for no minimum yet. */
    if (UNLIKELY(ns <= site->min_ns - 1))
        site->min_ns = ns ? ns : 1;
    if (UNLIKELY(ns > site->max_ns))
        site->max_ns = ns;
    add_to_histogram(site, ns);
}

INLINE void fill_frame(struct mpitrace_frame *frame, const struct hook *hook,
                       const uint64_t *stack_pointer, uintptr_t return_address, uint64_t entered_at)
{
    frame->stack_pointer = (uintptr_t)stack_pointer;
    frame->return_address = return_address;
    frame->entered_at = entered_at;
    frame->function = hook->function;
    frame->flags = hook - mpitrace_hooks;
}

INLINE void begin_call(struct call *call, const struct hook *hook, const uint64_t *stack_pointer,
                       struct mpitrace_thread *thread, uint32_t depth, struct site_link *link,
                       uint64_t entered_at)
{
    struct mpitrace_site *site = link->site;
    call->link = link;
    site->calls++;
    site->last_seen = entered_at;
    call->site = site;
    call->thread = thread;
    call->entered_at = entered_at;
    call->mpi_ns_before = thread->mpi_ns;
    call->stack_pointer = (uintptr_t)stack_pointer;
    call->hook = hook;
    call->depth = depth;
    call->kind = hook->kind;
    call->signature = hook->signature;
    call->library = hook->library;
    if (depth >= MPITRACE_MAX_DEPTH)
        return;
    fill_frame(&thread->frames[depth], hook, stack_pointer, site->return_address, entered_at);
    PUBLISH(thread->depth, depth + 1);
}

INLINE void leave_flight(const struct call *call, int32_t result)
{
    if (call->hook->plan.leave)
        call->hook->plan.leave(call, result);
}

/* Whether the call has been this thread's only one since it began. */
INLINE bool is_only_call(const struct call *call)
{
    const struct mpitrace_thread *thread = call->thread;
    return thread == mpitrace_this_thread && thread->depth == 1 &&
           thread->frames[0].stack_pointer == call->stack_pointer;
}

INLINE void end_only_call(const struct call *call, uint64_t ns, uint64_t returned_at,
                          int32_t result)
{
    PUBLISH(call->thread->depth, 0);
    PUBLISH(call->thread->mpi_ns, call->thread->mpi_ns + ns);
    add_return(call->site, ns, returned_at, result);
}

#pragma GCC visibility pop
#endif
