/* SPDX-License-Identifier: Apache-2.0 */
#include "calls.h"

#include "call_steps.h"
#include "ending/failures.h"
#include "flight/steps.h"
#include "messages/messages.h"
#include "pauses.h"
#include "polls.h"
#include "system.h"
#include "table.h"

#ifdef __SANITIZE_ADDRESS__
#define UNCHECKED OUTLINE __attribute__((no_sanitize_address))
#else
#define UNCHECKED INLINE
#endif

struct mpitrace_library_text mpitrace_library_text;

RARE uint64_t monotonic_now(void)
{
    uint64_t nanoseconds;
    mpitrace_keeping_vectors(mpitrace_read_monotonic, &nanoseconds);
    return nanoseconds;
}

INLINE uint64_t now(void)
{
    return UNLIKELY(!mpitrace_clock.is_counter) ? monotonic_now() : arch_counter();
}

RARE struct site_link *add_site(uintptr_t return_address, uint32_t function, void *target)
{
    struct site_request request = {return_address, function, target, NULL};
    mpitrace_keeping_vectors(mpitrace_add_site, &request);
    return request.link;
}

INLINE const struct hook *hook_of(const struct mpitrace_frame *frame)
{
    return &mpitrace_hooks[frame->flags % MAX_HOOKS];
}

/*
 * Drops the thread's calls in flight at a longjmp. The jump may stay inside one of them, which is
 * then still timed when it returns.
 */
RARE void abandon_calls(void)
{
    struct mpitrace_thread *thread = mpitrace_this_thread;
    if (!thread || !thread->depth)
        return;
    if (mpitrace_polling.is_in_run)
        mpitrace_end_run(thread, now());
    trace_abandoned_calls(thread, now());
    PUBLISH(thread->depth, 0);
    if (hook_of(&thread->frames[0])->kind < HOOK_LIFECYCLE)
        thread->mpi_ns += elapsed_ns(thread->frames[0].entered_at, now());
}

/* The program's call that encloses it has its time, and keeps the thread's frames. */
RARE void count_nested_tool_call(const struct mpitrace_thread *thread, const struct hook *hook,
                                 uintptr_t return_address)
{
    /* Still inside the call instruction, but apart from calls that the place passes on. */
    uintptr_t place = return_address - 1;
    struct site_link *link = mpitrace_find_link(thread, place, hook->function);
    if (!link)
        link = add_site(place, hook->function, hook->target);
    if (!link || !link->site->return_address)
        return;
    link->site->flags |= MPITRACE_SITE_TOOL;
    link->site->calls++;
}

/* Whether a call that finds others in flight is the program's, as from a callback or a fiber. */
static bool is_programs_call(struct mpitrace_thread *thread, const struct hook *hook,
                             uintptr_t stack_pointer, uintptr_t return_address)
{
    /*
     * A recorded call whose frame is no higher on the stack than this one cannot enclose it: it was
     * left without returning, or belongs to another fiber.
     */
    uint32_t depth = thread->depth;
    while (depth && thread->frames[depth - 1].stack_pointer <= stack_pointer)
        depth--;
    PUBLISH(thread->depth, depth);
    if (return_address == (uintptr_t)mpitrace_trampoline_return)
        return false; /* the target's tail call */
    if (!depth)
        return true;
    const struct hook *outer = hook_of(&thread->frames[depth - 1]);
    if (hook->counts_nested && outer->function != hook->function)
        count_nested_tool_call(thread, hook, return_address);
    if (hook->from_tool ||
        return_address - mpitrace_library_text.start < mpitrace_library_text.size)
        return false;
    /* A shim hands the same call on to another implementation. */
    return outer->function != hook->function || outer->target == hook->target;
}

static void probe_page(void *page)
{
    uintptr_t *address = page;
    if (!mpitrace_is_readable(*address))
        *address = 0;
}

bool mpitrace_page_is_readable(uintptr_t page)
{
    static THREAD_LOCAL uintptr_t readable_pages[16];
    uintptr_t *known = &readable_pages[(page * 0x9e3779b97f4a7c15) >> 60];
    if (*known == page)
        return true;
    mpitrace_keeping_vectors(probe_page, &page);
    if (page)
        *known = page;
    return page;
}

/*
 * How many stack arguments can be copied. The page after them may be unmapped, as at the top of a
 * fiber's stack.
 */
static unsigned readable_words(const uint64_t *stack_pointer)
{
    const uint64_t *arguments = arch_stack_arguments(stack_pointer);
    uintptr_t next = (uintptr_t)(arguments + ARCH_STACK_WORDS - 1) & ~(PAGE_BYTES - 1);
    return mpitrace_page_is_readable(next) ? ARCH_STACK_WORDS
                                           : (next - (uintptr_t)arguments) / sizeof *arguments;
}

INLINE bool arguments_cross_pages(const uint64_t *stack_pointer)
{
    /*
     * The word before the first argument is known to be mapped: it is the return address, or lies
     * in the trampoline's frame.
     */
    uintptr_t in_use = (uintptr_t)(arch_stack_arguments(stack_pointer) - 1);
    return (in_use ^ (in_use + ARCH_STACK_WORDS * sizeof *stack_pointer)) >= PAGE_BYTES;
}

/* Nothing says how many arguments there are, so this reads on into the caller's variables. */
UNCHECKED void copy_arguments(struct call *call, const uint64_t *stack_pointer, unsigned first,
                              unsigned end)
{
    const volatile uint64_t *arguments = arch_stack_arguments(stack_pointer);
#pragma GCC unroll 16
    for (unsigned i = first; i < end; i++)
        call->stack_arguments[i] = arguments[i];
}

INLINE bool record_entry(struct call *call, const struct hook *hook, const uint64_t *stack_pointer,
                         uintptr_t return_address)
{
    if (hook->kind == HOOK_LONGJMP)
        abandon_calls();
    if (hook->kind >= HOOK_LONGJMP || mpitrace_is_querying)
        return false;
    struct mpitrace_thread *thread = mpitrace_this_thread;
    if (thread && thread->depth &&
        !is_programs_call(thread, hook, (uintptr_t)stack_pointer, return_address))
        return false;

    struct site_link *link = mpitrace_find_link(thread, return_address, hook->function);
    if (!link)
        link = add_site(return_address, hook->function, hook->target);
    thread = mpitrace_this_thread;
    if (!link || !thread)
        return false;
    if (hook->is_tools_own && link->site->return_address)
        link->site->flags |= MPITRACE_SITE_TOOL;
    copy_arguments(call, stack_pointer, 0,
                   arguments_cross_pages(stack_pointer) ? readable_words(stack_pointer)
                                                        : ARCH_STACK_WORDS);
    uint64_t entered_at = now();
    if (mpitrace_polling.is_in_run)
        mpitrace_end_run(thread, entered_at);
    begin_call(call, hook, stack_pointer, thread, thread->depth, link, entered_at);
    hook->plan.enter(call, hook);
    if (hook->kind == HOOK_ABORT)
        mpitrace_keeping_vectors(mpitrace_note_abort, call);
    return true;
}

/* Not inside another call, whose frame the personality routine would take this one's for. */
static bool enter_uncounted(struct call *call, const struct hook *hook)
{
    const struct mpitrace_thread *thread = mpitrace_this_thread;
    if (!mpitrace_table || mpitrace_is_querying || (thread && thread->depth))
        return false;
    call->site = NULL;
    call->thread = NULL;
    call->entered_at = now();
    call->hook = hook;
    call->kind = hook->kind;
    return hook->plan.enter(call, hook);
}

RARE void obey_pcontrol(const struct call *call)
{
    int32_t level = (int32_t)argument(call, ARCH_ARGUMENT_WORD(0));
    mpitrace_keeping_vectors(mpitrace_obey_pcontrol, &level);
}

OUTLINE bool enter_with_messages(struct call *call, const struct hook *hook)
{
    hook->plan.enter(call, hook);
    return mpitrace_messages_enter(call);
}

__attribute__((noinline)) bool mpitrace_enter_any(struct call *call, const struct hook *hook,
                                                  const uint64_t *stack_pointer,
                                                  uintptr_t return_address)
{
    if (hook->kind == HOOK_UNCOUNTED)
        return enter_uncounted(call, hook);
    if (UNLIKELY(hook->kind == HOOK_PCONTROL || hook->kind == HOOK_UNCOUNTED_PCONTROL))
        obey_pcontrol(call);
    bool is_recorded = record_entry(call, hook, stack_pointer, return_address);
    if (is_recorded && hook->signature)
        return mpitrace_messages_enter(call);
    if (hook->signature)
        mpitrace_messages_pass(call, hook);
    return is_recorded;
}

/* The fast path of mpitrace_enter_any. It calls nothing itself, and so has few registers to save.
 */
bool mpitrace_enter(struct call *call, const struct hook *hook, const uint64_t *stack_pointer,
                    uintptr_t return_address)
{
    if (hook->kind == HOOK_POLL)
        return mpitrace_enter_poll(call, hook, stack_pointer, return_address);
    struct mpitrace_thread *thread = mpitrace_this_thread;
    struct site_link *link = mpitrace_find_link(thread, return_address, hook->function);
    if (UNLIKELY(!link) || UNLIKELY(thread->depth | hook->kind | mpitrace_polling.is_in_run) ||
        UNLIKELY(!mpitrace_clock.is_counter) || UNLIKELY(arguments_cross_pages(stack_pointer)))
        return mpitrace_enter_any(call, hook, stack_pointer, return_address);
    copy_arguments(call, stack_pointer, 0, 1);
    if (hook->plan.unused_words < ARCH_STACK_WORDS - 1)
        copy_arguments(call, stack_pointer, 1, ARCH_STACK_WORDS - 4);
    if (hook->plan.unused_words < 4)
        copy_arguments(call, stack_pointer, ARCH_STACK_WORDS - 4, ARCH_STACK_WORDS);
    begin_call(call, hook, stack_pointer, thread, 0, link, arch_counter());
    return hook->signature ? enter_with_messages(call, hook) : hook->plan.enter(call, hook);
}

/*
 * Ends a call that was entered on another thread, as a fiber's may be, or before a fork. That
 * thread's totals are not ours to write, so the time goes to a site of this thread.
 */
RARE void leave_elsewhere(const struct call *call, uint64_t ns, uint64_t returned_at,
                          int32_t result)
{
    if (mpitrace_is_forked)
        return;
    /*
     * Marks the other thread's frame as ended. If that races with a new call there, the worst
     * result is that readers miss the new call while it is in flight.
     */
    struct mpitrace_frame *frame = &call->thread->frames[call->depth % MPITRACE_MAX_DEPTH];
    if (__atomic_load_n(&frame->stack_pointer, __ATOMIC_RELAXED) == call->stack_pointer) {
        PUBLISH(frame->function, UINT32_MAX);
        PUBLISH(frame->stack_pointer, 0);
    }
    const struct site_link *link = add_site(call->site->return_address, call->site->function, NULL);
    if (link)
        add_return(link->site, ns, returned_at, result);
    leave_flight(call, result);
    trace_call(call->site, call->thread, call->entered_at, returned_at, result,
               MPITRACE_CALL_RETURNED);
}

__attribute__((noinline)) void mpitrace_leave_any(const struct call *call, int32_t result,
                                                  uint32_t outcome)
{
    if (call->kind == HOOK_UNCOUNTED) {
        if (!mpitrace_is_forked)
            leave_flight(call, result);
        return;
    }
    uint64_t returned_at = now();
    uint64_t ns = elapsed_ns(call->entered_at, returned_at);
    struct mpitrace_thread *thread = call->thread;
    if (thread != mpitrace_this_thread) {
        leave_elsewhere(call, ns, returned_at, result);
        return;
    }
    uint32_t depth = call->depth;
    if (depth < thread->depth && thread->frames[depth].stack_pointer == call->stack_pointer)
        PUBLISH(thread->depth, depth);
    /* Calls of different fibers overlap, and that time must not count twice. */
    if (!thread->depth && call->kind < HOOK_LIFECYCLE && call->mpi_ns_before + ns > thread->mpi_ns)
        PUBLISH(thread->mpi_ns, call->mpi_ns_before + ns);
    struct returning_call returning = {call->site, call->site->total_ns, ns, call->stack_pointer,
                                       thread->tid};
    add_return(call->site, ns, returned_at, result);
    trace_call(call->site, thread, call->entered_at, returned_at, result, outcome);
    if (outcome == MPITRACE_CALL_RETURNED)
        leave_flight(call, result);
    if (call->signature)
        mpitrace_messages_leave(call, result);
    if (mpitrace_may_be_sampled(returning.total_ns_before, ns))
        mpitrace_keeping_vectors(mpitrace_sample_call, &returning);
    if (call->kind == HOOK_FINALIZE)
        mpitrace_keeping_vectors(mpitrace_save_now, NULL);
}

OUTLINE void leave_with_more(const struct call *call, int32_t result, uint64_t returned_at)
{
    leave_flight(call, result);
    /* `trace` refuses --messages, so a call needs only one of the two. */
    if (call->signature)
        mpitrace_messages_leave(call, result);
    else
        trace_call(call->site, call->thread, call->entered_at, returned_at, result,
                   MPITRACE_CALL_RETURNED);
}

/* The fast path of mpitrace_leave_any, for a call that has been the thread's only one since it
 * began. */
void mpitrace_leave(struct call *call, int32_t result)
{
    if (call->kind == HOOK_TIMED_POLL || call->kind == HOOK_UNTIMED_POLL) {
        mpitrace_leave_poll(call, result);
        return;
    }
    if (UNLIKELY(call->kind) || UNLIKELY(!mpitrace_clock.is_counter) ||
        UNLIKELY(!is_only_call(call))) {
        mpitrace_leave_any(call, result, MPITRACE_CALL_RETURNED);
        return;
    }
    uint64_t returned_at = arch_counter();
    uint64_t ns = elapsed_ns(call->entered_at, returned_at);
    if (UNLIKELY(mpitrace_may_be_sampled(call->site->total_ns, ns))) {
        mpitrace_leave_any(call, result, MPITRACE_CALL_RETURNED);
        return;
    }
    end_only_call(call, ns, returned_at, result);
    if (call->signature || UNLIKELY(mpitrace_trace_ring))
        leave_with_more(call, result, returned_at);
    else
        leave_flight(call, result);
}

/*
 * Calls no _Unwind_ function: the program may have loaded any of several unwinders, in a scope that
 * we cannot link to.
 */
_Unwind_Reason_Code mpitrace_personality(int version, _Unwind_Action actions,
                                         _Unwind_Exception_Class exception_class,
                                         struct _Unwind_Exception *exception,
                                         struct _Unwind_Context *context)
{
    (void)version, (void)exception_class, (void)exception, (void)context;
    struct mpitrace_thread *thread = mpitrace_this_thread;
    if (!(actions & _UA_CLEANUP_PHASE) || !thread || !thread->depth)
        return _URC_CONTINUE_UNWIND;
    const struct mpitrace_frame *frame = &thread->frames[thread->depth - 1];
    struct call call = {
        .site = mpitrace_find_site(thread, frame->return_address, frame->function),
        .thread = thread,
        .entered_at = frame->entered_at,
        .mpi_ns_before = thread->mpi_ns,
        .stack_pointer = frame->stack_pointer,
        .hook = hook_of(frame),
        .depth = thread->depth - 1,
        .kind = hook_of(frame)->kind,
    };
    if (call.site)
        mpitrace_leave_any(&call, 0, MPITRACE_CALL_UNWOUND);
    return _URC_CONTINUE_UNWIND;
}
