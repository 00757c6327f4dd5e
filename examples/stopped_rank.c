/* SPDX-License-Identifier: Apache-2.0 */
/* One rank is stopped, as by a stray signal. */
#include "example.h"

#include <signal.h>

int main(int argc, char **argv)
{
    start(argc, argv);
    if (rank == faulty)
        raise(SIGSTOP);
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
