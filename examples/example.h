/* SPDX-License-Identifier: Apache-2.0 */
/* What the broken jobs share. Each takes the number of its faulty rank; the default is 1. */
#ifndef EXAMPLE_H
#define EXAMPLE_H

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static int rank, size, faulty;

static inline void start(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    faulty = argc > 1 ? atoi(argv[1]) : 1;
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) {
        puts("running");
        fflush(stdout);
    }
}

static inline double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

/* Stands for the program's real work, and takes the same time on any machine. */
static __attribute__((noinline, unused)) double compute(double seconds)
{
    static volatile double sum;
    for (double end = seconds_now() + seconds; seconds_now() < end;)
        for (int term = 1; term < 10000; term++)
            sum += 1.0 / term;
    return sum;
}

#endif
