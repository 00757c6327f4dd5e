/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Collectives with a known wait. The ranks share one node, and so one clock, by which the program
 * works out how long each waited for the last, and who that was. It takes the number of steps.
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { MOST_STEPS = 20000, CELLS = 1 << 20 };

static struct phase {
    const char *name;
    MPI_Comm comm;
    int calls;
    double entered[MOST_STEPS];
} moving = {.name = "MPI_Barrier"}, fixed = {.name = "MPI_Allgather"},
  bulk = {.name = "MPI_Allreduce"};

static int rank, size;

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

#define WORK(name)                                                                                 \
    static __attribute__((noipa)) void name(double seconds)                                        \
    {                                                                                              \
        static volatile double sum;                                                                \
        for (double end = now() + seconds; now() < end;)                                           \
            for (int term = 1; term < 1000; term++)                                                \
                sum += 1.0 / term;                                                                 \
    }
WORK(refine)
WORK(assemble)

static void report(const struct phase *phase)
{
    static double latest[MOST_STEPS];
    PMPI_Reduce(phase->entered, latest, phase->calls, MPI_DOUBLE, MPI_MAX, 0, phase->comm);
    PMPI_Bcast(latest, phase->calls, MPI_DOUBLE, 0, phase->comm);
    double waited = 0;
    for (int call = 0; call < phase->calls; call++)
        waited += latest[call] - phase->entered[call];
    printf("waited %s %d %f\n", phase->name, rank, waited);
}

int main(int argc, char **argv)
{
    static double field[CELLS];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    moving.comm = bulk.comm = MPI_COMM_WORLD;
    MPI_Comm_split(MPI_COMM_WORLD, rank / 2, -rank, &fixed.comm);
    int pair[2];
    srand(1);
    for (int step = 0; step < atoi(argv[1]); step++) {
        refine(rand() / 7 % size == rank ? 4e-4 : 0);
        moving.entered[moving.calls++] = now();
        MPI_Barrier(moving.comm);

        assemble(rank == 1 ? 2e-4 : 0);
        fixed.entered[fixed.calls++] = now();
        MPI_Allgather(&rank, 1, MPI_INT, pair, 1, MPI_INT, fixed.comm);

        if (step % 50 == 0) {
            bulk.entered[bulk.calls++] = now();
            MPI_Allreduce(MPI_IN_PLACE, field, CELLS, MPI_DOUBLE, MPI_SUM, bulk.comm);
        }
    }
    report(&moving);
    report(&fixed);
    report(&bulk);
    MPI_Comm_free(&fixed.comm);
    return MPI_Finalize();
}
