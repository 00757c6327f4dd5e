/* SPDX-License-Identifier: Apache-2.0 */
/* One rank dies, and the launcher does not notice because a wrapper outlives it:
 *
 *     mpirun -n 4 sh -c './dead_rank; sleep 600'
 *
 * It dies after as many seconds as the second argument says.
 */
#include "example.h"

#include <signal.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    start(argc, argv);
    if (rank == faulty) {
        sleep(argc > 2 ? (unsigned)atoi(argv[2]) : 0);
        raise(SIGKILL);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
