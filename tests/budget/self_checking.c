/* Checks every sum until the file "done" appears, and tells its speed before and after. */
#include "handshake.h"
#include <mpi.h>

static long rounds;

static int one_round(int rank, int size, int wants_to_stop)
{
    long values[2] = {++rounds + rank, wants_to_stop}, sums[2];
    MPI_Allreduce(values, sums, 2, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
    if (sums[0] != size * rounds + size * (size - 1) / 2)
        abort();
    return sums[1] > 0;
}

/* On one rank alone: between two, the speed depends on which cores a virtual machine is given. */
static void tell_speed(const char *name)
{
    double fastest = 1e9;
    for (int batch = 0; batch < 200; batch++) {
        double start = now();
        for (long value = 0, sum; value < 20000; value++)
            MPI_Allreduce(&value, &sum, 1, MPI_LONG, MPI_SUM, MPI_COMM_SELF);
        double seconds = now() - start;
        fastest = seconds < fastest ? seconds : fastest;
    }
    tell(name, 20000 / fastest);
}

int main(int argc, char **argv)
{
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    tell_speed("before");
    pause_at("ready");
    while (!one_round(rank, size, rounds % 64 == 0 && access("done", F_OK) == 0))
        ;
    pause_at("done");
    tell_speed("after");
    return MPI_Finalize();
}
