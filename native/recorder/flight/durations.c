/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Keeps the durations of some synchronising collectives, from which the reader tells waiting from
 * transfer. A call's priority is its duration over its draw, and those with the highest stay. In a
 * steady job, a doubling of the calls replaces only some hundreds.
 */
#include "steps.h"

struct entry {
    uint64_t priority;
    struct mpitrace_duration *record;
};

/* The lowest priority is first. */
static struct entry heap[MPITRACE_MAX_DURATIONS];
static size_t heap_size;
static bool is_full;
/* The priority that a call must exceed. */
static uint64_t threshold;

INLINE uint64_t draw(const struct call *call)
{
    return (call->operation->sequence + 1) * MPITRACE_DRAW_MULTIPLIER;
}

INLINE uint64_t ticks_of(const struct call *call)
{
    return call->site->last_seen - call->entered_at;
}

static void push(struct entry entry)
{
    size_t at = heap_size++;
    for (; at && heap[(at - 1) / 2].priority > entry.priority; at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = entry;
}

static void replace_lowest(struct entry entry)
{
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < heap_size; at = child) {
        child += child + 1 < heap_size && heap[child + 1].priority < heap[child].priority;
        if (heap[child].priority >= entry.priority)
            break;
        heap[at] = heap[child];
    }
    heap[at] = entry;
}

static void keep(void *returned)
{
    const struct call *call = returned;
    const struct mpitrace_operation *operation = call->operation;
    struct mpitrace_duration duration = {operation->sequence, ticks_of(call),
                                         operation->return_address, operation->object,
                                         operation->label.function};
    unsigned __int128 ratio = ((unsigned __int128)duration.ticks << 64) / (draw(call) | 1);
    struct entry entry = {ratio > UINT64_MAX ? UINT64_MAX : (uint64_t)ratio, NULL};
    if (!is_full && heap_size < MPITRACE_MAX_DURATIONS &&
        (entry.record = mpitrace_append(DURATIONS, &duration))) {
        push(entry);
        return;
    }
    is_full = true;
    if (heap_size && entry.priority > heap[0].priority) {
        entry.record = heap[0].record;
        *entry.record = duration;
        replace_lowest(entry);
    }
    __atomic_store_n(&threshold, heap_size ? heap[0].priority : UINT64_MAX, __ATOMIC_RELAXED);
}

RARE void consider(const struct call *call, int32_t result)
{
    /* A callback or another fiber may have written over the log, or the clock have stepped back. */
    if (!result && !(call->site->flags & MPITRACE_SITE_PAUSED) &&
        call->thread == mpitrace_this_thread && call->operation->at == call->entered_at &&
        (int64_t)ticks_of(call) > 0)
        mpitrace_flight_exclusively(keep, (void *)call);
}

static void leave_synchronising(const struct call *call, int32_t result)
{
    unsigned __int128 least = __atomic_load_n(&threshold, __ATOMIC_RELAXED);
    if (UNLIKELY(ticks_of(call) > (uint64_t)(least * draw(call) >> 64)))
        consider(call, result);
}

void mpitrace_keep_durations(struct flight_plan *plan)
{
    plan->leave = leave_synchronising;
}
