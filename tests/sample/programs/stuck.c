/* Rank 0 waits outside MPI until it is released; the others wait for it in the way that is named.
 */
#include "handshake.h"

#include <mpi.h>
#include <pthread.h>
#include <string.h>

__attribute__((noinline)) void load_step(void)
{
    pause_at("stuck");
}

__attribute__((noinline)) void *receive(void *unused)
{
    int value;
    MPI_Recv(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE); /* the site */
    return unused;
}

int main(int argc, char **argv)
{
    int rank, size, provided;
    pthread_t thread;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_SERIALIZED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    pause_at("ready");
    if (rank == 0) {
        load_step();
        for (int other = 1; other < size && strcmp(argv[1], "finalize"); other++)
            MPI_Send(&rank, 1, MPI_INT, other, 0, MPI_COMM_WORLD);
    } else if (!strcmp(argv[1], "receive")) {
        receive(NULL);
    } else if (!strcmp(argv[1], "thread")) {
        pthread_create(&thread, NULL, receive, NULL);
        pthread_join(thread, NULL);
    }
    MPI_Finalize();
    return 0;
}
