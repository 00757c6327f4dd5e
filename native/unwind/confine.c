#include "confine.h"

#include "channel.h"

#include <grp.h>
#include <libelf.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

enum { HEAP_BYTES = 1 << 30, NOBODY = 65534, SIGNAL_STACK_BYTES = 1 << 16 };

static volatile sig_atomic_t blamed;

static void report_and_exit(int signal_number)
{
    char line[] = "blame\t0000000000\n";
    char *digit = line + sizeof line - 3;
    for (int rest = blamed; rest > 0; rest /= 10)
        *digit-- = (char)('0' + rest % 10);
    (void)send(CHANNEL_FD, line, sizeof line - 1, MSG_NOSIGNAL | MSG_DONTWAIT);
    _exit(128 + signal_number);
}

/* Enforces the time limit from a thread of its own. The main thread may be in a sleep that only
 * the process's exit interrupts, as on a dead mount. */
static void *await_alarm(void *unused)
{
    for (;;)
        pause();
    return unused;
}

void confine_init(void)
{
    static char signal_stack[SIGNAL_STACK_BYTES];
    sigaltstack(&(stack_t){.ss_sp = signal_stack, .ss_size = sizeof signal_stack}, NULL);
    struct sigaction action = {.sa_handler = report_and_exit, .sa_flags = SA_ONSTACK};
    const int fatal[] = {SIGSEGV, SIGBUS, SIGABRT, SIGFPE, SIGALRM};
    for (size_t i = 0; i < sizeof fatal / sizeof *fatal; i++)
        sigaction(fatal[i], &action, NULL);
    /* A scheduler signals every process of a step, and mpitrace still has its report to make. */
    (void)signal(SIGINT, SIG_IGN);
    (void)signal(SIGTERM, SIG_IGN);
    sigset_t blocked;
    pthread_t watchdog;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGCHLD);
    pthread_sigmask(SIG_SETMASK, &blocked, NULL);
    sigaddset(&blocked, SIGALRM);
    if (pthread_create(&watchdog, NULL, await_alarm, NULL) == 0)
        pthread_sigmask(SIG_SETMASK, &blocked, NULL);
    /* If mpitrace's parent ignored it, no stop of a traced thread would be announced. */
    (void)signal(SIGCHLD, SIG_DFL);

    confine_limits();
    elf_version(EV_CURRENT);
}

void confine_limits(void)
{
    setrlimit(RLIMIT_DATA, &(struct rlimit){HEAP_BYTES, HEAP_BYTES});
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
}

void confine_drop_root(void)
{
    /* Without CAP_SETUID, or in a user namespace with one user, it stays who it is. */
    if (geteuid() == 0 && setgroups(0, NULL) == 0 && setgid(NOBODY) == 0 && setuid(NOBODY) == 0)
        prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
}

void confine_blame(pid_t pid)
{
    blamed = pid;
}

void confine_time(unsigned seconds)
{
    alarm(seconds);
}

void *must_allocate(size_t bytes)
{
    void *memory = calloc(1, bytes ? bytes : 1);
    if (!memory)
        abort();
    return memory;
}

void *must_resize(void *array, size_t count, size_t item_bytes)
{
    void *memory = reallocarray(array, count ? count : 1, item_bytes);
    if (!memory)
        abort();
    return memory;
}
