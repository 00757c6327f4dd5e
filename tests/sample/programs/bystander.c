/* Does what a stop could disturb, until SIGUSR1, and exits with 1 if it was disturbed. */
#include "handshake.h"

#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/epoll.h>

static volatile sig_atomic_t finished, received;

static void note(int number)
{
    if (number == SIGUSR1)
        finished = 1;
    else
        received++;
}

__attribute__((noinline)) void spin(int number)
{
    (void)number;
    while (!finished)
        ;
}

/* Stays awake for long enough to be stopped, which may catch it on its way into the call. */
static void *poll_often(void *unused)
{
    struct epoll_event event;
    int poller = epoll_create1(0);
    while (!finished) {
        for (double end = now() + 0.03; now() < end;)
            ;
        if (epoll_pwait2(poller, &event, 1, &(struct timespec){.tv_nsec = 1}, NULL) < 0)
            exit(1);
    }
    return unused;
}

/* It is stopped only if most of its time is in user mode. */
static void signal_often(void)
{
    for (int sent = 1; !finished; sent++) {
        for (double end = now() + 30e-6; now() < end;)
            ;
        if (raise(SIGRTMIN) != 0 || received != sent)
            exit(1);
    }
}

/* The parent of a vfork sleeps uninterruptibly until its child ends. */
static void wait_for_child(void)
{
    if (vfork() == 0) {
        pause_at("child");
        _exit(0);
    }
}

int main(int argc, char **argv)
{
    pthread_t thread;
    sigset_t all, before;
    signal(SIGUSR1, note);
    signal(SIGRTMIN, note);
    signal(SIGUSR2, spin);
    pause_at("ready");
    if (argc < 2) {
        spin(0);
    } else if (!strcmp(argv[1], "epoll")) {
        sigfillset(&all);
        pthread_sigmask(SIG_BLOCK, &all, &before);
        pthread_create(&thread, NULL, poll_often, NULL);
        pthread_sigmask(SIG_SETMASK, &before, NULL);
        pthread_join(thread, NULL);
    } else if (!strcmp(argv[1], "signals")) {
        signal_often();
    } else if (!strcmp(argv[1], "handler")) {
        raise(SIGUSR2);
    } else if (!strcmp(argv[1], "vfork")) {
        wait_for_child();
    }
    return 0;
}
