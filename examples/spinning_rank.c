/* SPDX-License-Identifier: Apache-2.0 */
/* One rank waits in a loop for a flag that nothing sets. */
#include "example.h"

static volatile int buffer_is_ready;

static __attribute__((noinline)) void await_buffer(void)
{
    while (!buffer_is_ready)
        continue;
}

int main(int argc, char **argv)
{
    start(argc, argv);
    if (rank == faulty)
        await_buffer();
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
