/* SPDX-License-Identifier: Apache-2.0 */
#include "detach.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define STACK_BYTES ((size_t)64 * 1024)

/* The C library's other name for clone(), which ThreadSanitizer does not mistake for a fork. */
extern int plain_clone(int (*)(void *), void *, int, void *, ...) __asm__("__clone");

struct launch {
    char *const *arguments;
    char *const *environment;
    const int *files;
    char *stack;
    int exec_errno;
};

static int become_helper(void *argument)
{
    struct launch *launch = argument;
    for (const int *file = launch->files; *file >= 0; file++)
        syscall(SYS_fcntl, *file, F_SETFD, 0);
    /* A launcher kills a rank's whole process group, and the helper must outlive the rank. */
    syscall(SYS_setsid);
    syscall(SYS_execve, launch->arguments[0], launch->arguments, launch->environment);
    launch->exec_errno = errno;
    return 1;
}

/*
 * Runs in a short-lived child, which exits with errno. The helper becomes an orphan, so no wait()
 * in the job can return it, unless the rank is process 1 of a container, which adopts orphans.
 */
static int start_orphan(void *argument)
{
    const struct launch *launch = argument;
    pid_t helper = plain_clone(become_helper, launch->stack + STACK_BYTES,
                               CLONE_VM | CLONE_VFORK | SIGCHLD, argument);
    return helper < 0 ? errno : launch->exec_errno;
}

/* Not fork(), which copies the rank, runs its handlers and would send it SIGCHLD. */
bool mpitrace_start_detached(char *const *arguments, char *const *environment, const int *files)
{
    struct launch launch = {
        .arguments = arguments,
        .environment = environment,
        .files = files,
        .stack = mmap(NULL, 2 * STACK_BYTES, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0),
    };
    if (launch.stack == MAP_FAILED)
        return false;
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    /*
     * A rank that is a subreaper would become the helper's parent, and might wait for it for ever.
     */
    int adopts = 0;
    if (prctl(PR_GET_CHILD_SUBREAPER, &adopts) == 0 && adopts)
        prctl(PR_SET_CHILD_SUBREAPER, 0UL);
    int status = 0;
    pid_t parent =
        plain_clone(start_orphan, launch.stack + 2 * STACK_BYTES, CLONE_VM | CLONE_VFORK, &launch);
    int cause = errno;
    if (parent > 0 && waitpid(parent, &status, __WALL) == parent)
        cause = WEXITSTATUS(status);
    if (adopts)
        prctl(PR_SET_CHILD_SUBREAPER, 1UL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    munmap(launch.stack, 2 * STACK_BYTES);
    errno = cause;
    return parent > 0 && status == 0;
}
