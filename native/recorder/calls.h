/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The path of every call. A stub enters mpitrace_trampoline, which makes a real frame with unwind
 * information, calls mpitrace_enter, the target and mpitrace_leave, and forwards all registers.
 *
 * calls.c uses general registers only, so that vector arguments and results need no saving. It
 * reaches any other code through mpitrace_keeping_vectors.
 */
#ifndef MPITRACE_RECORDER_CALLS_H
#define MPITRACE_RECORDER_CALLS_H

#include "hooks.h"

#include <unwind.h>

#pragma GCC visibility push(hidden)

#define INLINE static inline __attribute__((always_inline))
#define RARE static __attribute__((noinline, cold))
#define OUTLINE static __attribute__((noinline))
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

/* Keeps stores in order, for a reader in another process and for a signal handler. */
#define PUBLISH(field, value) __atomic_store_n(&(field), value, __ATOMIC_RELEASE)

/* Lives in the trampoline's frame, so it is right whichever fiber or thread the call returns on. */
struct call {
    uint64_t stack_arguments[ARCH_STACK_WORDS];
    struct mpitrace_site *site;
    struct mpitrace_thread *thread;
    uint64_t entered_at;
    uint64_t mpi_ns_before;
    uint64_t stack_pointer;
    const struct hook *hook;
    struct mpitrace_operation *operation; /* in the flight recorder's log */
    uint32_t depth;
    uint8_t kind;
    uint8_t signature;
    uint8_t library;
    union {
        struct site_link *link; /* until the call's messages are read */
        /* This and the next are set only if there is a signature. */
        uint64_t frees_before;
    };
    uint32_t freed;
    /* The flight recorder's id for what the call frees. */
    uint32_t freed_object;
};
_Static_assert(sizeof(struct call) == CALL_SIZE, "the trampoline reserves it");

/* In a relinked program, where the MPI library's own code lies. Empty otherwise. */
extern struct mpitrace_library_text {
    uintptr_t start;
    uintptr_t size;
} mpitrace_library_text;

/* False if the call is not recorded: the trampoline then jumps to the target, leaving no frame. */
bool mpitrace_enter(struct call *call, const struct hook *hook, const uint64_t *stack_pointer,
                    uintptr_t return_address);

void mpitrace_leave(struct call *call, int32_t result);

/* The unwinder calls this as an exception, or a thread's cancellation, passes the trampoline. */
_Unwind_Reason_Code mpitrace_personality(int version, _Unwind_Action actions,
                                         _Unwind_Exception_Class exception_class,
                                         struct _Unwind_Exception *exception,
                                         struct _Unwind_Context *context);

/* Remembers a few pages of each thread, so as not to ask the kernel each time. */
bool mpitrace_page_is_readable(uintptr_t page);

void mpitrace_keeping_vectors(void (*function)(void *), void *argument);

/* Where the trampoline's target returns to. */
extern const char mpitrace_trampoline_return[];

#pragma GCC visibility pop
#endif
