/* SPDX-License-Identifier: Apache-2.0 */
#include "failures.h"

#include "calls.h"
#include "context.h"
#include "lock.h"
#include "saving.h"
#include "table.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* In steps of sleep_briefly(). */
#define LONGEST_WAIT_FOR_DEATH 10000

_Static_assert(sizeof(pthread_mutex_t) <= sizeof((struct mpitrace_outcome *)0)->mutex, "it fits");

THREAD_LOCAL struct thrown mpitrace_thrown;

static struct signal_lock lock;
/* Static, since a handler may have little stack. */
static struct mpitrace_failure failure;
static pid_t own_pid;
static bool is_dying;
/* The signals that the thread of the first MPI call had blocked then. Others may block any. */
static THREAD_LOCAL uint64_t usual_mask = UINT64_MAX;

static void append_and_wait(const ucontext_t *context)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    failure.unix_ns = (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
    failure.tid = (uint32_t)syscall(SYS_gettid);
    failure.thrown_object = (uintptr_t)mpitrace_thrown.object;
    failure.thrown_type = (uintptr_t)mpitrace_thrown.type;
    copy_registers(&failure, context);
    if (!mpitrace_append(FAILURES, &failure))
        return;
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    mpitrace_saver_await_stack();
    pthread_setcancelstate(cancel_state, NULL);
}

/* The kernel blocks a signal, and as a rule no other, while its handler runs. */
static uint32_t handler_in_progress(uint64_t mask)
{
    uint64_t added = mask & ~usual_mask;
    return added == SIGNAL_BIT(SIGTERM) ? SIGTERM : added == SIGNAL_BIT(SIGINT) ? SIGINT : 0;
}

void mpitrace_note_signal(const siginfo_t *signal, const ucontext_t *context, uint32_t flags)
{
    if (getpid() != own_pid || !mpitrace_table)
        return;
    int saved_errno = errno;
    signal_lock(&lock);
    is_dying |= !(flags & MPITRACE_FAILURE_HANDLED);
    if (signal->si_code <= 0 && signal->si_pid == own_pid)
        flags |= MPITRACE_FAILURE_FROM_ITSELF;
    else if (signal->si_code <= 0 && signal->si_pid == getppid())
        flags |= MPITRACE_FAILURE_FROM_PARENT;
    memset(&failure, 0, sizeof failure);
    failure.kind = MPITRACE_FAILURE_SIGNAL;
    failure.flags = flags;
    failure.number = signal->si_signo;
    failure.signal_code = signal->si_code;
    failure.address = signal->si_code > 0 ? (uintptr_t)signal->si_addr : 0;
    failure.in_handler_of = handler_in_progress(*(const uint64_t *)&context->uc_sigmask);
    append_and_wait(context);
    signal_unlock(&lock);
    errno = saved_errno;
}

/* A thread whose crash is being recorded would by now have killed the process. */
static void yield_to_crash(void)
{
    for (int i = 0; i < LONGEST_WAIT_FOR_DEATH && __atomic_load_n(&is_dying, __ATOMIC_RELAXED); i++)
        sleep_briefly();
}

static bool has_finalized(void)
{
    const struct mpitrace_site *sites = mpitrace_elements(SITES);
    for (uint64_t i = 0; i < mpitrace_count(SITES); i++) {
        const struct mpitrace_table_function *function =
            &mpitrace_function_names[sites[i].function % MPITRACE_MAX_FUNCTIONS];
        if (mpitrace_matches("MPI_*inalize", (const char *)function->name))
            return true;
    }
    return false;
}

void mpitrace_note_failure(uint32_t kind, int number)
{
    static ucontext_t context;
    if (getpid() != own_pid || !mpitrace_table)
        return;
    int saved_errno = errno;
    signal_lock(&lock);
    if (kind != MPITRACE_FAILURE_EXIT || number || !has_finalized()) {
        memset(&failure, 0, sizeof failure);
        failure.kind = kind;
        failure.number = number;
        failure.in_handler_of = handler_in_progress(lock.mask);
        getcontext(&context);
        append_and_wait(&context);
    }
    signal_unlock(&lock);
    yield_to_crash();
    errno = saved_errno;
}

void mpitrace_note_abort(void *call)
{
    mpitrace_note_failure(MPITRACE_FAILURE_ABORT,
                          (int)((const uint64_t *)call)[ARCH_ARGUMENT_WORD(1)]);
    mpitrace_save_now(NULL);
}

static void mpitrace_note_exit(int status, void *unused)
{
    (void)unused;
    mpitrace_note_failure(MPITRACE_FAILURE_EXIT, status & 0xff);
}

static void hold_mutex(struct mpitrace_outcome *outcome)
{
    pthread_mutex_t *mutex = (pthread_mutex_t *)outcome->mutex;
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    if (pthread_mutex_init(mutex, &attributes) == 0)
        pthread_mutex_lock(mutex);
    pthread_mutexattr_destroy(&attributes);
}

void mpitrace_watch_ending(void)
{
    own_pid = getpid();
    syscall(SYS_rt_sigprocmask, SIG_BLOCK, NULL, &usual_mask, sizeof usual_mask);
    on_exit(mpitrace_note_exit, NULL);
    struct mpitrace_outcome *outcome = mpitrace_append(OUTCOME, &(struct mpitrace_outcome){0});
    if (outcome)
        hold_mutex(outcome);
}
