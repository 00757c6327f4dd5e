/* Rank N waits outside MPI in the way that argument N + 1 names. Any other rank is in a barrier. */
#include "handshake.h"

#include <fcntl.h>
#include <mpi.h>
#include <netinet/in.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static int ends[2];

/* Leaves the descriptors to a process that is no child of the rank, and that never acts. */
static void hand_over(const char *name, int unused_end)
{
    if (fork() == 0) {
        close(unused_end);
        prctl(PR_SET_NAME, name);
        while (fork() == 0)
            pause();
        _exit(0);
    }
    wait(NULL);
}

static void read_from(const char *name)
{
    if (name) {
        hand_over(name, ends[0]);
        close(ends[1]);
    }
    if (read(ends[0], &(char){0}, 1) >= 0)
        abort();
}

static void connect_by_tcp(void)
{
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {0}};
    struct sockaddr *any = (struct sockaddr *)&address;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    ends[0] = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, any, sizeof address) || listen(listener, 1) ||
        getsockname(listener, any, &(socklen_t){sizeof address}) ||
        connect(ends[0], any, sizeof address))
        abort();
    ends[1] = accept(listener, NULL, NULL);
}

static void lock_byte(int command, int fd, int byte)
{
    if (fcntl(fd, command, &(struct flock){.l_type = F_WRLCK, .l_start = byte, .l_len = 1}))
        abort();
}

static void hold_byte(const char *name, int byte)
{
    int fd = open("ranges", O_RDWR | O_CREAT, 0600);
    lock_byte(F_OFD_SETLKW, fd, byte);
    hand_over(name, -1);
    close(fd);
}

static void *keep_mutex(void *forever)
{
    pthread_mutex_lock(&mutex);
    while (forever)
        pause();
    return NULL;
}

static void *await_work(void *unused)
{
    static pthread_cond_t work = PTHREAD_COND_INITIALIZER;
    pthread_mutex_lock(&mutex);
    while (!unused)
        pthread_cond_wait(&work, &mutex);
    return NULL;
}

static void wait_as(const char *how)
{
    pthread_t thread;
    if (!strcmp(how, "pipe") || !strcmp(how, "own_pipe")) {
        if (pipe(ends) == 0)
            read_from(*how == 'p' ? "writer" : NULL);
    } else if (!strcmp(how, "fifo")) {
        mkfifo("feed", 0600);
        ends[0] = open("feed", O_RDONLY | O_NONBLOCK);
        ends[1] = open("feed", O_WRONLY);
        fcntl(ends[0], F_SETFL, 0);
        read_from("feeder");
    } else if (!strcmp(how, "unix")) {
        socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
        read_from("coupler");
    } else if (!strcmp(how, "tcp")) {
        connect_by_tcp();
        read_from("server");
    } else if (!strcmp(how, "flock")) {
        int fd = open("whole", O_RDWR | O_CREAT, 0600);
        flock(fd, LOCK_EX);
        hand_over("locker", -1);
        close(fd);
        flock(open("whole", O_RDWR), LOCK_EX);
    } else if (!strcmp(how, "range")) {
        hold_byte("in_the_way", 7);
        hold_byte("elsewhere", 8);
        lock_byte(F_SETLKW, open("ranges", O_RDWR), 7);
    } else if (!strcmp(how, "join")) {
        pthread_create(&thread, NULL, await_work, NULL);
        pthread_join(thread, NULL);
    } else if (!strcmp(how, "mutex")) {
        pthread_create(&thread, NULL, keep_mutex, &thread);
        while (pthread_mutex_trylock(&mutex) == 0)
            pthread_mutex_unlock(&mutex), usleep(1000);
        pthread_mutex_lock(&mutex);
    } else if (!strcmp(how, "abandoned")) {
        pthread_create(&thread, NULL, keep_mutex, NULL);
        pthread_join(thread, NULL);
        pthread_mutex_lock(&mutex);
    } else if (!strcmp(how, "child")) {
        if (fork() == 0)
            prctl(PR_SET_NAME, "mesher"), raise(SIGSTOP), _exit(0);
        wait(NULL);
    } else {
        close(open(how, O_RDONLY));
    }
}

int main(int argc, char **argv)
{
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    pause_at("ready");
    if (rank + 1 < argc)
        wait_as(argv[rank + 1]);
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
