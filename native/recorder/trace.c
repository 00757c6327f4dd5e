/* SPDX-License-Identifier: Apache-2.0 */
#include "trace.h"

#include "sites.h"
#include "table.h"

#include <stdbool.h>

_Static_assert(MPITRACE_MAX_SITES <= 1 << 16, "a record has 16 bits for its site");

struct mpitrace_trace_ring *mpitrace_trace_ring;

/* A thread or a signal handler that gets in between only causes another try. */
static bool take_position(struct mpitrace_trace_ring *ring, uint64_t *position)
{
    *position = __atomic_load_n(&ring->head, __ATOMIC_RELAXED);
    do {
        uint64_t tail = __atomic_load_n(&ring->tail, __ATOMIC_ACQUIRE);
        if ((int64_t)(*position - tail) >= MPITRACE_RING_CALLS)
            return false;
    } while (!__atomic_compare_exchange_n(&ring->head, position, *position + 1, true,
                                          __ATOMIC_RELAXED, __ATOMIC_RELAXED));
    return true;
}

void mpitrace_trace_add(const struct mpitrace_site *site, const struct mpitrace_thread *thread,
                        uint64_t entered_at, uint64_t ended_at, int32_t result, uint32_t outcome)
{
    struct mpitrace_trace_ring *ring = mpitrace_trace_ring;
    if (!ring || __atomic_load_n(&ring->is_closed, __ATOMIC_RELAXED))
        return;
    uint64_t position;
    if (!site || !take_position(ring, &position)) {
        __atomic_fetch_add(&ring->lost, 1, __ATOMIC_RELAXED);
        return;
    }
    const char *sites =
        (const char *)mpitrace_table + mpitrace_directory(mpitrace_table)[SITES].offset;
    struct mpitrace_trace_call *call = &ring->calls[position % MPITRACE_RING_CALLS];
    /*
     * The slots ahead are in the cache of the writer's core. Without a prefetch, the next call's
     * locked instruction would wait for that line.
     */
    __builtin_prefetch(&ring->calls[(position + 16) % MPITRACE_RING_CALLS], 1);
    call->entered_at = entered_at;
    call->ended_at = ended_at;
    call->tid = thread->tid;
    call->result = result;
    call->site = site - (const struct mpitrace_site *)sites;
    call->outcome = outcome;
    __atomic_store_n(&call->turn, (uint32_t)position + 1, __ATOMIC_RELEASE);
}

void mpitrace_trace_add_abandoned(const struct mpitrace_thread *thread, uint64_t at)
{
    for (uint32_t depth = thread->depth; depth--;) {
        const struct mpitrace_frame *frame = &thread->frames[depth];
        const struct mpitrace_site *site =
            mpitrace_find_site(thread, frame->return_address, frame->function);
        if (site)
            mpitrace_trace_add(site, thread, frame->entered_at, at, 0, MPITRACE_CALL_ABANDONED);
    }
}
