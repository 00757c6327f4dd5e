/* Both ranks wait in MPI_Recv, and no thread runs or has a timeout. After 5 s, a timer's callback,
 * an alarm's handler or another process has rank 0 send. With "never", nothing does. */
#include <mpi.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { SECONDS = 5 };

static sem_t *turn;

static void post(int number)
{
    (void)number;
    sem_post(turn);
}

static void send_now(union sigval unused)
{
    (void)unused;
    MPI_Send(&(int){0}, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
}

static void *send_in_turn(void *unused)
{
    while (sem_wait(turn))
        ;
    send_now((union sigval){0});
    return unused;
}

static void send_later(const char *how)
{
    if (!strcmp(how, "timer")) {
        timer_t timer;
        struct sigevent event = {.sigev_notify = SIGEV_THREAD, .sigev_notify_function = send_now};
        timer_create(CLOCK_MONOTONIC, &event, &timer);
        timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_sec = SECONDS}, NULL);
        return;
    }
    turn = mmap(NULL, sizeof *turn, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    sem_init(turn, !strcmp(how, "process"), 0);
    if (!strcmp(how, "alarm")) {
        signal(SIGALRM, post);
        alarm(SECONDS);
    } else if (!strcmp(how, "process") && fork() == 0) {
        sleep(SECONDS);
        _exit(sem_post(turn));
    }
    pthread_t sender;
    pthread_create(&sender, NULL, send_in_turn, NULL);
}

int main(int argc, char **argv)
{
    int rank, value;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &value);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0)
        send_later(argv[1]);
    MPI_Recv(&value, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank == 1)
        MPI_Send(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
    return MPI_Finalize();
}
