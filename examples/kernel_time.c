/* SPDX-License-Identifier: Apache-2.0 */
/* Each step takes fresh scratch space, too large for malloc to keep. In the variant `calls`, it
 * asks the kernel for its CPU time after each cell instead. */
#include "steps.h"

#include <sys/resource.h>

enum { CELLS = 5 << 20, CELLS_A_PAGE = 512 };

static __attribute__((noinline)) void advect(void)
{
    volatile double *scratch = malloc(CELLS * sizeof *scratch);
    for (int cell = 0; cell < CELLS; cell += CELLS_A_PAGE)
        scratch[cell] = cell;
    free((void *)scratch);
}

static __attribute__((noinline)) void time_cells(void)
{
    struct rusage usage;
    for (int cell = 0; cell < 40000; cell++)
        getrusage(RUSAGE_SELF, &usage);
}

static void (*costly)(void) = advect;

static void step(void)
{
    costly();
    relax(1000000);
}

int main(int argc, char **argv)
{
    start(argc, argv);
    if (is_variant(argc, argv, "calls"))
        costly = time_cells;
    return run_steps(argc, argv, step);
}
