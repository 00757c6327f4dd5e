/*
 * Rank 0 formats the whole field in a function that the compiler inlines, while rank 1 waits. They
 * also meet after a short computation, through the same wrapper.
 */
#include "handshake.h"

#include <mpi.h>

#define APART __attribute__((noinline))

static volatile double sink;

static APART void meet(void)
{
    sink = MPI_Barrier(MPI_COMM_WORLD);
}

static inline __attribute__((always_inline)) void write_field(FILE *file)
{
    for (int cell = 0; cell < 200000; cell++)
        fprintf(file, "%.12e\n", cell * 0.1); /* WRITE */
}

static APART void output(int rank, FILE *file)
{
    if (rank == 0)
        write_field(file);
    meet();
    sink++;
}

static APART void advance(void)
{
    for (int i = 0; i < 100000; i++)
        sink += i;
    meet();
    sink++;
}

int main(int argc, char **argv)
{
    int rank;
    FILE *file = fopen("/dev/null", "w");
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int step = 0; step < 13; step++) {
        advance();
        output(rank, file);
    }
    MPI_Finalize();
}
