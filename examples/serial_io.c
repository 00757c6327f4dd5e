/* SPDX-License-Identifier: Apache-2.0 */
/* One rank gathers the whole grid and writes it as text. In the variant `parallel`, each rank
 * writes its own part. */
#include "steps.h"

enum { CELLS = 40000 };

static double part[CELLS], *grid;
static MPI_File shared;

static __attribute__((noinline)) void save_grid(void)
{
    FILE *file = fopen("grid.txt", "w");
    for (int cell = 0; cell < size * CELLS; cell++)
        fprintf(file, "%d %.15g\n", cell, grid[cell]);
    fclose(file);
}

static void serial_step(void)
{
    relax(4000000);
    MPI_Gather(part, CELLS, MPI_DOUBLE, grid, CELLS, MPI_DOUBLE, faulty, MPI_COMM_WORLD);
    if (rank == faulty)
        save_grid();
}

static void parallel_step(void)
{
    relax(4000000);
    MPI_File_write_at_all(shared, rank * (MPI_Offset)sizeof part, part, CELLS, MPI_DOUBLE,
                          MPI_STATUS_IGNORE);
}

int main(int argc, char **argv)
{
    start(argc, argv);
    for (int cell = 0; cell < CELLS; cell++)
        part[cell] = 1.0 / (cell + 3);
    grid = calloc((size_t)size, sizeof part);
    if (!is_variant(argc, argv, "parallel"))
        return run_steps(argc, argv, serial_step);
    MPI_File_open(MPI_COMM_WORLD, "grid.dat", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL,
                  &shared);
    return run_steps(argc, argv, parallel_step);
}
