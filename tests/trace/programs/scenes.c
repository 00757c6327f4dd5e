/* Pauses at "ready", plays the scene that its argument names, and pauses at "done". */
#include "handshake.h"
#include <mpi.h>
#include <pthread.h>
#include <string.h>
#include <sys/syscall.h>

static int rank;

static void mixed(void)
{
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    for (int i = 0; i < 31 + 6 * rank; i++)
        MPI_Barrier(MPI_COMM_SELF); /* line: own barrier */
    for (int i = 0; i < 3; i++)
        tell("code", MPI_Send(&i, 1, MPI_INT, 9999, 0, MPI_COMM_WORLD));
    tell("clock", MPI_Wtime());
    double start = now();
    if (rank == 0)
        MPI_Recv(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    else
        usleep(200000), MPI_Send(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD);
    tell("seconds", now() - start);
}

static void *probes(void *count)
{
    int found;
    for (long i = 0; i < (long)count; i++)
        MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_SELF, &found, MPI_STATUS_IGNORE);
    char name[32];
    snprintf(name, sizeof name, "thread-%ld", (long)count);
    tell(name, (double)syscall(SYS_gettid));
    return NULL;
}

static void threads(void)
{
    const long counts[] = {1009, 2003, 3001, 4001};
    pthread_t started[4];
    for (int i = 0; i < 4; i++)
        pthread_create(&started[i], NULL, probes, (void *)counts[i]);
    for (int i = 0; i < 4; i++)
        pthread_join(started[i], NULL);
}

static void late(void)
{
    if (rank == 0) {
        MPI_Recv(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE); /* line: late */
    } else {
        pause_at("late");
        MPI_Send(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD);
    }
}

/* Until the file `stop` appears. */
static void endless(void)
{
    long calls = 0;
    for (; access("stop", F_OK) != 0; usleep(1000))
        for (int i = 0; i < 20; i++, calls++)
            MPI_Barrier(MPI_COMM_SELF);
    tell("calls", (double)calls);
}

int main(int argc, char **argv)
{
    int provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    pause_at("ready");
    if (strcmp(argv[1], "mixed") == 0)
        mixed();
    if (strcmp(argv[1], "threads") == 0)
        threads();
    if (strcmp(argv[1], "late") == 0)
        late();
    if (strcmp(argv[1], "endless") == 0)
        endless();
    pause_at("done");
    return MPI_Finalize();
}
