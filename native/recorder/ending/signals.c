/* SPDX-License-Identifier: Apache-2.0 */
#include "signals.h"

#include "context.h"
#include "failures.h"
#include "lock.h"
#include "system.h"

#include <errno.h>
#include <sys/mman.h>

#define KERNEL_SA_RESTORER 0x04000000
#define CRASH_SIGNALS                                                                              \
    (SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGFPE) | SIGNAL_BIT(SIGILL) |          \
     SIGNAL_BIT(SIGABRT) | SIGNAL_BIT(SIGTRAP))
/* Each costs a wait for the sampler, and a program may provoke any number of faults. */
#define MOST_HANDLED_SIGNALS 6
/* A usual thread's, since handlers that ask for an alternate stack and have none run on it too. */
#define STACK_BYTES ((size_t)8 * 1024 * 1024)
#define GUARD_BYTES ((size_t)64 * 1024)
/* No signal frame is smaller. */
#define SIGNAL_FRAME_BYTES 1024

/* As rt_sigaction takes it. The C library's sigaction may be a sanitizer's, or a JVM's. */
struct action {
    void (*handler)(int, siginfo_t *, void *);
    unsigned long flags;
    void (*restorer)(void);
    uint64_t mask;
};

static struct watch {
    struct action programs;
    bool is_covered;
    /* Code that bypasses the C library has taken our handler for the program's, and may call it. */
    bool is_exposed;
    unsigned uncovered_calls;
} watches[SIGSEGV + 1];

static struct signal_lock lock;
static pid_t own_pid;
static unsigned handled_signals;
static char *own_stack;

#ifdef __x86_64__
/* Debuggers and unwinders know a signal frame by these very instructions. */
void mpitrace_restorer(void) __attribute__((visibility("hidden")));
__asm__(".pushsection .text\n nop\n mpitrace_restorer: movq $15, %rax\n syscall\n .popsection");
#define RESTORER .restorer = mpitrace_restorer, .flags = KERNEL_SA_RESTORER
#else
#define RESTORER .flags = 0
#endif

static void catch_signal(int number, siginfo_t *signal, void *context);

static struct action exchange(int number, const struct action *action)
{
    struct action before = {0};
    syscall(SYS_rt_sigaction, number, action, &before, sizeof before.mask);
    return before;
}

static bool is_default(const struct action *action)
{
    return (uintptr_t)action->handler == (uintptr_t)SIG_DFL;
}

static void cover(int number)
{
    struct watch *watch = &watches[number];
    if (watch->is_covered || watch->is_exposed || watch->uncovered_calls)
        return;
    struct action programs = exchange(number, NULL);
    if ((uintptr_t)programs.handler == (uintptr_t)SIG_IGN ||
        (!is_default(&programs) && handled_signals >= MOST_HANDLED_SIGNALS))
        return;
    struct action ours = {.handler = catch_signal, .mask = programs.mask, RESTORER};
    ours.flags |= SA_SIGINFO | (programs.flags & (SA_RESTART | SA_ONSTACK));
    ours.flags |= number == SIGSEGV ? SA_ONSTACK : 0;
    watch->programs = programs;
    watch->is_covered = true;
    exchange(number, &ours);
}

/* Changes no memory, which the child of a vfork shares with the rank. */
static bool restore(int number)
{
    bool is_ours = exchange(number, NULL).handler == catch_signal;
    if (is_ours)
        exchange(number, &watches[number].programs);
    return is_ours;
}

static void uncover(int number)
{
    struct watch *watch = &watches[number];
    watch->is_exposed |= !restore(number) && watch->is_covered;
    watch->is_covered = false;
}

static bool is_watched(int number)
{
    return own_pid && number > 0 && number <= SIGSEGV && CRASH_SIGNALS & SIGNAL_BIT(number);
}

void mpitrace_uncover_action(int number)
{
    if (!is_watched(number))
        return;
    int saved_errno = errno;
    if (getpid() == own_pid) {
        signal_lock(&lock);
        watches[number].uncovered_calls++;
        uncover(number);
        signal_unlock(&lock);
    } else {
        restore(number);
    }
    errno = saved_errno;
}

void mpitrace_cover_action(int number)
{
    if (!is_watched(number) || getpid() != own_pid)
        return;
    int saved_errno = errno;
    signal_lock(&lock);
    /* The call may have begun before we did. */
    watches[number].uncovered_calls -= watches[number].uncovered_calls > 0;
    cover(number);
    signal_unlock(&lock);
    errno = saved_errno;
}

static bool is_stack_overflow(const siginfo_t *signal, const ucontext_t *context)
{
    uintptr_t frame = context_stack_pointer(context) - SIGNAL_FRAME_BYTES;
    return signal->si_signo == SIGSEGV && signal->si_code > 0 &&
           !mpitrace_is_readable(frame & ~(PAGE_BYTES - 1));
}

/* It stays pending until our handler has returned. */
static void send_again(int number, siginfo_t *signal)
{
    long tid = syscall(SYS_gettid);
    if (!signal || syscall(SYS_rt_tgsigqueueinfo, getpid(), tid, number, signal) != 0)
        syscall(SYS_tgkill, getpid(), tid, number);
}

static void catch_signal(int number, siginfo_t *signal, void *context)
{
    int saved_errno = errno;
    /* No other handler may jump out of this one, which would lose the signal. */
    uint64_t mask = set_mask(UINT64_MAX);
    const struct watch *watch = &watches[number];
    bool is_chained;
    struct action programs;
    if (getpid() == own_pid) {
        signal_lock(&lock);
        uncover(number);
        programs = watch->programs;
        is_chained = watch->is_exposed;
        handled_signals += !is_default(&programs);
        signal_unlock(&lock);
    } else {
        programs = watch->programs;
        is_chained = !restore(number) && exchange(number, NULL).handler != programs.handler;
    }
    bool is_fatal = is_default(&programs);
    if (is_chained && !is_fatal) {
        set_mask(mask);
        errno = saved_errno;
        programs.handler(number, signal, context);
        return;
    }
    if (!is_chained) {
        bool overflows = is_stack_overflow(signal, context);
        /* But for our stack, the kernel would have found no room to run a handler. */
        is_fatal |= overflows && own_stack && ((ucontext_t *)context)->uc_stack.ss_sp == own_stack;
        mpitrace_note_signal(signal, context,
                             (is_fatal ? 0 : MPITRACE_FAILURE_HANDLED) |
                                 (overflows ? MPITRACE_FAILURE_STACK_OVERFLOW : 0));
    }
    if (is_fatal)
        exchange(number, &(struct action){0});
    send_again(number, signal);
    set_mask(mask);
    errno = saved_errno;
}

static void add_stack(void)
{
    stack_t present;
    if (syscall(SYS_sigaltstack, NULL, &present) != 0 || !(present.ss_flags & SS_DISABLE))
        return;
    char *memory = mmap(NULL, GUARD_BYTES + STACK_BYTES, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (memory == MAP_FAILED)
        return;
    mprotect(memory, GUARD_BYTES, PROT_NONE);
    own_stack = memory + GUARD_BYTES;
    syscall(SYS_sigaltstack, &(stack_t){.ss_sp = own_stack, .ss_size = STACK_BYTES}, NULL);
}

void mpitrace_hide_stack(stack_t *stack)
{
    if (own_stack && stack->ss_sp == own_stack)
        *stack = (stack_t){.ss_flags = SS_DISABLE};
}

void mpitrace_catch_signals(void)
{
    signal_lock(&lock);
    if (!own_pid) {
        own_pid = getpid();
        add_stack();
        for (int number = 1; number <= SIGSEGV; number++)
            if (is_watched(number))
                cover(number);
    }
    signal_unlock(&lock);
}
