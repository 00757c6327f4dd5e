/* Each thread repeats a call that a stop would change, until SIGUSR1. A change ends the process
 * with a message. Built without optimisation, its stacks need the frame pointer that /proc lacks.
 */
#include "handshake.h"

#include <pthread.h>
#include <pty.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/random.h>
#include <sys/resource.h>

enum { BULK = 1 << 20, TIMEOUT_TENTHS = 3 };

static int quiet[2], bulk[2], stream[2], terminal, poller;
static sigset_t never_sent;

static void expect(int holds, const char *what)
{
    if (!holds) {
        fprintf(stderr, "disturbed: %s\n", what);
        _exit(1);
    }
}

static long sleeps(void)
{
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw;
}

static void read_socket(void)
{
    char byte;
    expect(read(quiet[0], &byte, 1) < 0 && errno == EAGAIN, "a socket's timeout");
}

static void read_terminal(void)
{
    char byte;
    expect(read(terminal, &byte, 1) == 0, "a terminal's timeout");
}

static void await_event(void)
{
    struct epoll_event event;
    expect(epoll_wait(poller, &event, 1, 100 * TIMEOUT_TENTHS) == 0, "epoll_wait");
}

static void await_signal(void)
{
    struct timespec timeout = {.tv_nsec = 100000000L * TIMEOUT_TENTHS};
    expect(sigtimedwait(&never_sent, NULL, &timeout) < 0 && errno == EAGAIN, "sigtimedwait");
}

/* A wait that was stopped and restarted has slept three times. The first round loads the code. */
static void *repeat_timed(void *call)
{
    for (int round = 0;; round++) {
        long before = sleeps();
        ((void (*)(void))call)();
        expect(!round || sleeps() - before < 3, "a timed wait began again");
    }
}

/* These are awake and inside their calls for much of the time. */
static void *repeat_transfer(void *which)
{
    char *data = calloc(1, BULK);
    for (;;) {
        if (which == &bulk[1])
            expect(write(bulk[1], data, BULK) == BULK, "a write to a pipe");
        else if (which == &bulk[0])
            expect(read(bulk[0], data, BULK) > 0, "a read from a pipe");
        else if (which == &stream[1])
            expect(send(stream[1], data, BULK, 0) == BULK, "a send");
        else
            expect(recv(stream[0], data, BULK, MSG_WAITALL) == BULK, "MSG_WAITALL");
    }
}

/* This never sleeps, and no counter shows its bytes. */
static void *repeat_random(void *unused)
{
    char *data = malloc(16 * BULK);
    for (;;)
        expect(getrandom(data, 16 * BULK, 0) == 16 * BULK, "getrandom");
    return unused;
}

int main(void)
{
    sigset_t blocked;
    sigemptyset(&never_sent);
    sigaddset(&never_sent, SIGUSR2);
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &blocked, NULL);
    int master, number;
    struct termios raw = {.c_cflag = CREAD | CS8, .c_cc[VTIME] = TIMEOUT_TENTHS};
    struct timeval timeout = {.tv_usec = 100000L * TIMEOUT_TENTHS};
    poller = epoll_create1(0);
    expect(!openpty(&master, &terminal, NULL, &raw, NULL) && !pipe(bulk) &&
               !socketpair(AF_UNIX, SOCK_STREAM, 0, quiet) &&
               !socketpair(AF_UNIX, SOCK_STREAM, 0, stream) &&
               !setsockopt(quiet[0], SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout),
           "setting up");
    void *timed[] = {read_socket, read_terminal, await_event, await_signal};
    void *ends[] = {&bulk[0], &bulk[1], &stream[0], &stream[1]};
    pthread_t thread;
    for (int i = 0; i < 4; i++) {
        pthread_create(&thread, NULL, repeat_timed, timed[i]);
        pthread_create(&thread, NULL, repeat_transfer, ends[i]);
    }
    pthread_create(&thread, NULL, repeat_random, NULL);
    pause_at("ready");
    return sigwait(&blocked, &number);
}
