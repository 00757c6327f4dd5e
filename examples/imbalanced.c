/* SPDX-License-Identifier: Apache-2.0 */
/* A toy solver in which the last rank has three times the work of the others. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { HALO_CELLS = 1024, SWEEPS = 2000 };

static double cells[HALO_CELLS], halo[HALO_CELLS];

static __attribute__((noinline)) double relax(int sweeps)
{
    double residual = 0;
    for (int sweep = 0; sweep < sweeps; sweep++) {
        for (int cell = 1; cell < HALO_CELLS; cell++)
            cells[cell] = 0.5 * (cells[cell - 1] + halo[cell]) + 1;
        residual += cells[HALO_CELLS - 1];
    }
    return residual;
}

static __attribute__((noinline)) void exchange_halo(int rank, int size)
{
    MPI_Sendrecv(cells, HALO_CELLS, MPI_DOUBLE, (rank + 1) % size, 0, halo, HALO_CELLS, MPI_DOUBLE,
                 (rank + size - 1) % size, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

/* The one argument is the number of seconds after which the job ends by itself. */
int main(int argc, char **argv)
{
    int rank, size, running = 1;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    double end = MPI_Wtime() + (argc > 1 ? strtod(argv[1], NULL) : 10);

    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) {
        puts("running");
        fflush(stdout);
    }
    while (running) {
        exchange_halo(rank, size);
        double residual = relax(rank == size - 1 ? 3 * SWEEPS : SWEEPS), total;
        MPI_Allreduce(&residual, &total, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
        running = MPI_Wtime() < end;
        MPI_Bcast(&running, 1, MPI_INT, 0, MPI_COMM_WORLD);
    }
    MPI_Finalize();
    return 0;
}
