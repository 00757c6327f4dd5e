/* Two sums a step, through one inlined wrapper. Rank 1 once skips the first, so its later sums
 * pair with the wrong ones, and the job hangs only at its end. */
#include "handshake.h"

#include <mpi.h>

#define INLINED static inline __attribute__((always_inline))

INLINED double norm(double own)
{
    MPI_Allreduce(MPI_IN_PLACE, &own, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return own;
}

INLINED double inflow(int cells)
{
    return cells ? norm(cells) : 0;
}

int main(int argc, char **argv)
{
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    pause_at("ready");
    for (int step = 0; step < 7; step++) {
        double flow = inflow(rank != 1 || step != 3);
        norm(flow);
    }
    return MPI_Finalize();
}
