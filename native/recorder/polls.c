/* SPDX-License-Identifier: Apache-2.0 */
#include "polls.h"

#include "call_steps.h"
#include "flight/steps.h"

enum {
    /* A site is hot after so many calls, and a thread after so much time in polls. */
    HOT_CALLS = 8192,
    HOT_NS = 4000000,
    /* The stride aims at runs of this length. */
    RUN_NS = 8000,
    SHORTEST_STRIDE = 8,
    LONGEST_STRIDE = 128,
    /* A call this long is no sample, and a run this long is in doubt. */
    LONG_NS = 50000,
    DOUBT_WEIGHT = 32,
    /* No longer call can lie between two ticks. */
    LONGEST_TICK_NS = 10000000,
    /* The hook's entry is timed once in so many calls. A longer one was interrupted. */
    ENTRY_PERIOD = 256,
    LONGEST_ENTRY_NS = 100,
};

THREAD_LOCAL struct polling mpitrace_polling;
#define polling mpitrace_polling

/* True outside a run as well. */
INLINE bool has_ticked(void)
{
    return *mpitrace_clock.kernel_tick != polling.kernel_tick;
}

INLINE int64_t doubt(int64_t ns)
{
    return DOUBT_WEIGHT * (ns < LONGEST_TICK_NS ? ns : LONGEST_TICK_NS);
}

void mpitrace_end_run(const struct mpitrace_thread *thread, uint64_t at)
{
    int64_t ns = (int64_t)elapsed_ns(polling.returned_at, at);
    polling.is_in_run = false;
    polling.kernel_tick = UINT64_MAX;
    if (polling.left == polling.first_left)
        return;
    polling.uncharged_ns += ns;
    /* A poll with a callback is timed from the start of its run, which is too early. */
    if (ns >= LONG_NS || thread->depth)
        polling.trusted_ns -= doubt(ns);
}

/* At random, so that no period of the program's own can hide from the samples. */
INLINE void draw_next_sample(uint64_t entered_at)
{
    uint64_t span = elapsed_ns(polling.entered_at, entered_at);
    uint32_t stride = polling.stride;
    if (span * stride > (uint64_t)RUN_NS * (polling.first_left + 1))
        stride -= 1 + stride / 8;
    else if (stride < LONGEST_STRIDE)
        stride += 1 + stride / 8;
    polling.stride = stride;
    polling.random = polling.random * 1664525 + 1013904223;
    polling.left =
        stride < SHORTEST_STRIDE ? 0 : stride / 2 + ((polling.random >> 16) * stride >> 16);
}

INLINE bool enter_timed(struct call *call, const struct hook *hook, const uint64_t *stack_pointer,
                        struct site_link *link)
{
    struct mpitrace_thread *thread = mpitrace_this_thread;
    uint64_t at = arch_counter();
    /* The first poll after other work is unlike the rest, and stands only for itself. */
    bool was_in_run = polling.is_in_run, is_like_the_rest = was_in_run && !has_ticked();
    if (was_in_run)
        mpitrace_end_run(thread, at);
    if (is_like_the_rest && !polling.left)
        draw_next_sample(at);
    polling.is_sample = is_like_the_rest && polling.left && link->site->calls >= HOT_CALLS;
    begin_call(call, hook, stack_pointer, thread, 0, link, at);
    call->kind = HOOK_TIMED_POLL;
    hook->plan.enter(call, hook);
    /* All this is no part of a sample. */
    polling.entered_at = polling.is_sample ? arch_counter() : at;
    if (UNLIKELY(link->site->calls % ENTRY_PERIOD == 0) && !was_in_run) {
        uint64_t ns = elapsed_ns(at, arch_counter());
        if (ns <= LONGEST_ENTRY_NS)
            polling.entry_ns = ns;
    }
    return true;
}

INLINE bool may_go_untimed(const struct mpitrace_thread *thread)
{
    return !UNLIKELY(!polling.left) && !UNLIKELY(has_ticked()) && !UNLIKELY(thread->depth);
}

INLINE void begin_untimed(struct call *call, const struct known_poll *poll,
                          struct mpitrace_thread *thread)
{
    polling.left--;
    call->site = poll->site;
    call->link = poll->link;
    call->hook = poll->hook;
    call->operation = poll->operation;
    call->entered_at = polling.returned_at;
    call->stack_pointer = (uintptr_t)poll->stack_pointer;
    call->kind = HOOK_UNTIMED_POLL;
    call->link->untimed++;
    call->site->calls++;
    if (UNLIKELY(polling.framed != poll)) {
        polling.framed = poll;
        fill_frame(&thread->frames[0], poll->hook, poll->stack_pointer, poll->return_address,
                   call->entered_at);
    }
    PUBLISH(thread->depth, 1);
}

INLINE void forget_polls(void)
{
    for (unsigned i = 0; i < KNOWN_POLLS; i++)
        polling.known[i].return_address = 0;
    polling.known_count = polling.has_array = 0;
    polling.framed = NULL;
}

/* Once the flight recorder has read the handles. False if they cannot be kept. */
INLINE bool keep_subject(struct known_poll *poll, const struct call *call)
{
    const struct flight_plan *plan = &poll->hook->plan;
    poll->operation = call->operation;
    for (unsigned i = 0; i < 3; i++)
        poll->arguments[i] = argument(call, ARCH_ARGUMENT_WORD(i));
    poll->count = 0;
    if (!plan->places.requests) {
        /* A handle that is always the same saves a branch. */
        poll->requests = (const char *)poll->handles;
        return true;
    }
    poll->requests = pointer_argument(call, plan->places.requests);
    uint32_t count = plan->places.length ? argument(call, plan->places.length) : 1;
    bool was_read = !plan->places.length || mpitrace_this_log->awaited_count == count;
    if (!poll->requests || !count || count > KNOWN_HANDLES || !was_read)
        return false;
    poll->count = count;
    poll->width = plan->is_wide ? sizeof(uint64_t) : sizeof(uint32_t);
    for (unsigned i = 0; i < count; i++)
        poll->handles[i] = handle_from(poll->requests, i, plan->is_wide);
    return true;
}

OUTLINE bool enter_unknown(struct call *call, const struct hook *hook,
                           const uint64_t *stack_pointer, uintptr_t return_address)
{
    struct mpitrace_thread *thread = mpitrace_this_thread;
    struct site_link *link = mpitrace_find_link(thread, return_address, hook->function);
    if (!link || thread->depth || !mpitrace_clock.is_counter)
        return mpitrace_enter_any(call, hook, stack_pointer, return_address);
    if (!link->sample_ns || !may_go_untimed(thread))
        return enter_timed(call, hook, stack_pointer, link);
    /* What the log has of a known poll must stay, and it has room for one array. */
    _Static_assert(KNOWN_POLLS < MPITRACE_RECENT_POLLS, "the log holds the known polls");
    bool has_array = hook->plan.places.length;
    if (polling.known_count == KNOWN_POLLS || (has_array && polling.has_array))
        forget_polls();
    polling.has_array |= has_array;
    struct known_poll *poll = &polling.known[polling.known_count++];
    poll->return_address = return_address;
    poll->stack_pointer = stack_pointer;
    poll->hook = hook;
    poll->link = link;
    poll->site = link->site;
    begin_untimed(call, poll, thread);
    hook->plan.enter(call, hook);
    if (!keep_subject(poll, call))
        poll->return_address = 0;
    return true;
}

INLINE bool has_same_handles(const struct known_poll *poll)
{
    const char *request = poll->requests;
    if (UNLIKELY(*(const uint32_t *)request != poll->handles[0]))
        return false;
    for (unsigned i = 1; UNLIKELY(i < poll->count); i++)
        if (*(const uint32_t *)(request += poll->width) != poll->handles[i])
            return false;
    return true;
}

/* No poll has arguments on the stack. */
bool mpitrace_enter_poll(struct call *call, const struct hook *hook, const uint64_t *stack_pointer,
                         uintptr_t return_address)
{
    if (UNLIKELY(!polling.is_in_run))
        return enter_unknown(call, hook, stack_pointer, return_address);
    const struct known_poll *poll = polling.known;
    /* Or the compiler works out each member's address anew. */
    __asm__("" : "+r"(poll));
    for (unsigned left = KNOWN_POLLS; UNLIKELY(poll->return_address != return_address); poll++)
        if (!--left)
            return enter_unknown(call, hook, stack_pointer, return_address);
    struct mpitrace_thread *thread = mpitrace_this_thread;
    if (UNLIKELY(poll->hook != hook) || UNLIKELY(poll->stack_pointer != stack_pointer) ||
        UNLIKELY(poll->arguments[0] != argument(call, ARCH_ARGUMENT_WORD(0))) ||
        UNLIKELY(poll->arguments[1] != argument(call, ARCH_ARGUMENT_WORD(1))) ||
        UNLIKELY(poll->arguments[2] != argument(call, ARCH_ARGUMENT_WORD(2))) ||
        UNLIKELY(!thread) || UNLIKELY(!may_go_untimed(thread)) || !has_same_handles(poll))
        return enter_unknown(call, hook, stack_pointer, return_address);
    begin_untimed(call, poll, thread);
    return true;
}

/* Adds the site's untimed calls to its totals, and returns their time. */
INLINE uint64_t charge_untimed(struct site_link *link, struct mpitrace_thread *thread)
{
    uint64_t ns = (uint64_t)link->untimed * link->sample_ns;
    /* The runs are never charged more than they took. */
    if (ns > polling.uncharged_ns)
        ns = polling.uncharged_ns;
    polling.uncharged_ns -= ns;
    link->site->total_ns += ns;
    link->site->histogram[bucket_of_ns(link->sample_ns)] += link->untimed;
    link->untimed = 0;
    PUBLISH(thread->mpi_ns, thread->mpi_ns + ns);
    return ns;
}

INLINE void begin_run(uint64_t at)
{
    polling.is_in_run = true;
    polling.first_left = polling.left;
    polling.kernel_tick = *mpitrace_clock.kernel_tick;
    polling.returned_at = at;
    forget_polls();
}

OUTLINE void leave_timed(const struct call *call, int32_t result)
{
    uint64_t returned_at = arch_counter();
    if (UNLIKELY(!is_only_call(call))) {
        mpitrace_leave_any(call, result, MPITRACE_CALL_RETURNED);
        return;
    }
    struct site_link *link = call->link;
    struct returning_call returning = {call->site, call->site->total_ns, 0, call->stack_pointer,
                                       call->thread->tid};
    uint64_t ns = elapsed_ns(polling.entered_at, returned_at);
    /* An estimate leaves out what the hook has added. */
    uint64_t added = polling.is_sample ? mpitrace_clock.read_ns : polling.entry_ns;
    if (link->sample_ns || polling.is_sample)
        ns = ns > added ? ns - added : 1;
    end_only_call(call, ns, returned_at, result);
    returning.ns = ns + (link->untimed ? charge_untimed(link, call->thread) : 0);
    polling.trusted_ns += (int64_t)returning.ns;
    if (polling.is_sample && ns < LONG_NS) {
        /* Few such calls are sampled, so what they stand for is far from sure. */
        if (ns > RUN_NS)
            polling.trusted_ns -= (int64_t)(DOUBT_WEIGHT / 2 * ns * polling.stride);
        link->sample_ns = ns;
        PUBLISH(call->site->flags, call->site->flags | MPITRACE_SITE_ESTIMATED);
    }
    leave_flight(call, result);
    if (UNLIKELY(mpitrace_may_be_sampled(returning.total_ns_before, returning.ns)))
        mpitrace_keeping_vectors(mpitrace_sample_call, &returning);
    else if (polling.trusted_ns > HOT_NS && mpitrace_clock.kernel_tick)
        begin_run(returned_at);
}

/* The call may have been long, so it is timed from the start of its run. */
RARE void leave_timed_after_all(struct call *call, int32_t result)
{
    if (mpitrace_is_forked)
        return;
    call->thread = (struct mpitrace_thread *)call->link->thread;
    call->mpi_ns_before = call->thread->mpi_ns;
    call->depth = call->signature = 0;
    if (call->thread == mpitrace_this_thread && call->link->untimed)
        call->link->untimed--;
    /* The tick is good evidence that the time was this call's, so most of the doubt is lifted. */
    uint64_t ns = elapsed_ns(call->entered_at, arch_counter());
    if (polling.is_in_run && call->entered_at == polling.returned_at && ns >= LONG_NS)
        polling.trusted_ns += doubt((int64_t)ns) * 3 / 4;
    mpitrace_leave_any(call, result, MPITRACE_CALL_RETURNED);
}

void mpitrace_leave_poll(struct call *call, int32_t result)
{
    struct mpitrace_thread *thread = mpitrace_this_thread;
    if (UNLIKELY(call->kind == HOOK_TIMED_POLL)) {
        leave_timed(call, result);
        return;
    }
    if (UNLIKELY(call->link->thread != thread) || UNLIKELY(has_ticked()) ||
        UNLIKELY(call->entered_at != polling.returned_at)) {
        leave_timed_after_all(call, result);
        return;
    }
    PUBLISH(thread->depth, 0);
    uint8_t flag = call->hook->plan.places.flag;
    if (UNLIKELY(result))
        call->site->errors++;
    else if (flag && !int_result(call, flag))
        return;
    leave_flight(call, result);
}
