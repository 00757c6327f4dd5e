/* SPDX-License-Identifier: Apache-2.0 */
/* A healthy hybrid job, which a wrong launch breaks. Build it with -fopenmp.
 *
 *     OMP_NUM_THREADS=8 mpirun -n 2 ./oversubscribed_threads    on two cores: too many threads
 *     OMP_NUM_THREADS=2 mpirun -n 1 ./oversubscribed_threads    Open MPI binds both to one core
 */
#include "steps.h"

static void step(void)
{
    for (int sweep = 0; sweep < 50; sweep++) {
#pragma omp parallel for
        for (int row = 0; row < 16; row++)
            relax(2000);
    }
}

int main(int argc, char **argv)
{
    start(argc, argv);
    return run_steps(argc, argv, step);
}
