/* Four threads send at once, and then all wait in a receive until the main thread answers. */
#include "handshake.h"
#include <mpi.h>
#include <pthread.h>

static pthread_barrier_t together;

static void *work(void *unused)
{
    int value = 0;
    pthread_barrier_wait(&together);
    for (int i = 0; i < 10007; i++)
        MPI_Send(&value, 1, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_SELF);
    MPI_Recv(&value, 1, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    return NULL;
}

int main(int argc, char **argv)
{
    int provided, value = 0;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    pause_at("ready");
    double start = now();
    pthread_t threads[4];
    pthread_barrier_init(&together, NULL, 4);
    for (int i = 0; i < 4; i++)
        pthread_create(&threads[i], NULL, work, NULL);
    pause_at("waiting");
    usleep(300000);
    for (int i = 0; i < 4; i++)
        MPI_Ssend(&value, 1, MPI_INT, 0, 0, MPI_COMM_SELF);
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
    tell("wall", now() - start);
    return MPI_Finalize();
}
