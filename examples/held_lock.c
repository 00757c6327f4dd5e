/* SPDX-License-Identifier: Apache-2.0 */
/* The ranks take turns to read a counter in a window. One returns early, with the lock. */
#include "example.h"

static __attribute__((noinline)) int read_counter(MPI_Win window)
{
    int value;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
    MPI_Get(&value, 1, MPI_INT, 0, 0, 1, MPI_INT, window);
    MPI_Win_flush(0, window);
    if (rank == faulty)
        return -1;
    MPI_Win_unlock(0, window);
    return value;
}

int main(int argc, char **argv)
{
    start(argc, argv);
    int *counter;
    MPI_Win window;
    MPI_Win_allocate(sizeof *counter, sizeof *counter, MPI_INFO_NULL, MPI_COMM_WORLD, &counter,
                     &window);
    for (int turn = 0; turn < 2 * size; turn++) {
        if (turn % size == rank)
            read_counter(window);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    MPI_Win_free(&window);
    return MPI_Finalize();
}
