/*
 * Rank 0 waits in MPI_Recv for rank 1, which pauses at "ready" first. Given an argument, rank 0 has
 * a second thread that polls meanwhile.
 */
#include "handshake.h"
#include <mpi.h>
#include <pthread.h>

static void *poll_for_ever(void *unused)
{
    for (int flag;; usleep(2000))
        MPI_Iprobe(0, 0, MPI_COMM_SELF, &flag, MPI_STATUS_IGNORE);
    return unused;
}

static __attribute__((noinline)) int wait_for_message(void)
{
    int value = 0;
    tell("waiting", 1);
    MPI_Recv(&value, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return value;
}

int main(int argc, char **argv)
{
    int rank, provided, value = 7;
    pthread_t poller;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0) {
        if (argc > 1)
            pthread_create(&poller, NULL, poll_for_ever, NULL);
        value = wait_for_message();
    } else {
        pause_at("ready");
        MPI_Send(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    pause_at("done");
    MPI_Finalize();
    return value != 7;
}
