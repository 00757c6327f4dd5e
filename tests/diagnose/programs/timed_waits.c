/* Each rank waits in the way that its argument names. The last, which has none, waits in MPI. */
#include "handshake.h"

#include <mpi.h>
#include <poll.h>
#include <pthread.h>
#include <pty.h>
#include <signal.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/timerfd.h>

enum { LONG = 900 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t locked;
static char data[1 << 22];

static void ignore(int number)
{
    (void)number;
}

static void *sleep_with_lock(void *unused)
{
    pthread_mutex_lock(&lock);
    pthread_barrier_wait(&locked);
    sleep(LONG);
    return unused;
}

static int armed_timer(void)
{
    int timer = timerfd_create(CLOCK_MONOTONIC, 0);
    timerfd_settime(timer, 0, &(struct itimerspec){.it_value.tv_sec = LONG}, NULL);
    return timer;
}

#define IS(name) (!strcmp(how, name))

static long wait_by(const char *how)
{
    int ends[2], poller = epoll_create1(0);
    struct timeval timeval = {.tv_sec = LONG};
    struct timespec timespec = {.tv_sec = time(NULL) + LONG};
    struct epoll_event event = {.events = EPOLLIN};
    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends);
    struct pollfd polled = {.fd = ends[0], .events = POLLIN};
    if (IS("receive"))
        setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &timeval, sizeof timeval);
    if (IS("send") || IS("endless_receive"))
        setsockopt(ends[0], SOL_SOCKET, SO_SNDTIMEO, &timeval, sizeof timeval);
    if (IS("send"))
        return write(ends[0], data, sizeof data);
    if (IS("terminal"))
        openpty(&ends[1], &ends[0], NULL, &(struct termios){.c_cc[VTIME] = 255}, NULL);
    if (IS("timerfd"))
        ends[0] = armed_timer();
    if (IS("polled_timerfd"))
        epoll_ctl(poller, EPOLL_CTL_ADD, armed_timer(), &event);
    if (IS("epoll") || IS("polled_timerfd"))
        return epoll_wait(poller, &event, 1, IS("epoll") ? 1000 * LONG : -1);
    while (IS("poll_loop"))
        poll(&polled, 1, 50);
    if (IS("endless_poll"))
        return poll(&polled, 1, -1);
    if (IS("select") || IS("endless_select"))
        return select(0, NULL, NULL, NULL, IS("select") ? &timeval : NULL);
    if (IS("sleep"))
        return sleep(LONG);
    if (IS("condition")) {
        pthread_mutex_lock(&lock);
        return pthread_cond_timedwait(&(pthread_cond_t)PTHREAD_COND_INITIALIZER, &lock, &timespec);
    }
    if (IS("alarm")) {
        sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore}, NULL);
        alarm(LONG);
    }
    if (IS("lock_holder")) {
        pthread_barrier_init(&locked, NULL, 2);
        pthread_create(&(pthread_t){0}, NULL, sleep_with_lock, NULL);
        pthread_barrier_wait(&locked);
        return pthread_mutex_lock(&lock);
    }
    if (IS("system"))
        return system("sleep 900; true");
    if (IS("popen"))
        return fgetc(popen("sleep 900; true", "r"));
    if (IS("endless_beside_child"))
        popen("sleep 900", "r");
    return read(ends[0], data, 8);
}

int main(int argc, char **argv)
{
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    pause_at("ready");
    if (rank + 1 < argc)
        wait_by(argv[rank + 1]);
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
