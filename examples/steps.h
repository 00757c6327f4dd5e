/* SPDX-License-Identifier: Apache-2.0 */
/* For the jobs whose steps do a fixed amount of work, so that a remedy shows in their speed.
 * Their arguments are the faulty rank, the seconds to run for, and a variant. */
#ifndef STEPS_H
#define STEPS_H

#include "example.h"

#include <stdbool.h>
#include <string.h>

static __attribute__((noinline, unused)) double relax(long terms)
{
    volatile double value = 1;
    while (terms-- > 0)
        value = 0.5 * value + 1;
    return value;
}

static inline bool is_variant(int argc, char **argv, const char *name)
{
    return argc > 3 && strcmp(argv[3], name) == 0;
}

static inline int run_steps(int argc, char **argv, void (*step)(void))
{
    double seconds = argc > 2 ? atof(argv[2]) : 600;
    double began = seconds_now(), elapsed = 0;
    long steps = 0;
    for (; elapsed < seconds; steps++) {
        step();
        elapsed = seconds_now() - began;
        MPI_Allreduce(MPI_IN_PLACE, &elapsed, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    }
    if (rank == 0)
        printf("%.2f steps a second\n", (double)steps / elapsed);
    return MPI_Finalize();
}

#endif
