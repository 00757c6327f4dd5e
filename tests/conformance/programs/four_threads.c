/* Four threads of rank 0 send at once, and then all wait in a receive until rank 1 answers. */
#include "handshake.h"
#include <mpi.h>
#include <pthread.h>

static pthread_barrier_t together;

static void *work(void *unused)
{
    int value = 0;
    pthread_barrier_wait(&together);
    for (int i = 0; i < 10007; i++)
        MPI_Send(&value, 1, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD);
    MPI_Recv(&value, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return NULL;
}

int main(int argc, char **argv)
{
    int provided, rank;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    pause_at("ready");
    double start = now();
    if (rank == 0) {
        pthread_t threads[4];
        pthread_barrier_init(&together, NULL, 4);
        for (int i = 0; i < 4; i++)
            pthread_create(&threads[i], NULL, work, NULL);
        for (int i = 0; i < 4; i++)
            pthread_join(threads[i], NULL);
    } else {
        pause_at("late");
        usleep(300000);
        for (int i = 0; i < 4; i++)
            MPI_Send(&i, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
    }
    tell("wall", now() - start);
    return MPI_Finalize();
}
