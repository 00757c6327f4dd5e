/* Checks every sum until the file "done" appears, and tells how many rounds a second it made. */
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

static void tell_speed(const char *name, int rank, int size)
{
    double start = now();
    long before = rounds;
    while (!one_round(rank, size, rounds % 1024 == 0 && now() - start > 0.5))
        ;
    tell(name, (double)(rounds - before) / (now() - start));
}

int main(int argc, char **argv)
{
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    tell_speed("before", rank, size);
    pause_at("ready");
    while (!one_round(rank, size, rounds % 64 == 0 && access("done", F_OK) == 0))
        ;
    pause_at("done");
    tell_speed("after", rank, size);
    return MPI_Finalize();
}
