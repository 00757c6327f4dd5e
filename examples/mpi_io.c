/* SPDX-License-Identifier: Apache-2.0 */
/* The ranks rewrite a checkpoint after each millisecond of work. */
#include "example.h"

enum { CELLS = 4 << 20 };

static double field[CELLS];

int main(int argc, char **argv)
{
    start(argc, argv);
    MPI_File file;
    MPI_File_open(MPI_COMM_WORLD, "checkpoint.dat",
                  MPI_MODE_CREATE | MPI_MODE_WRONLY | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL,
                  &file);
    for (int step = 0; step < 50000; step++) {
        compute(0.001);
        MPI_File_write_at(file, rank * (MPI_Offset)sizeof field, field, CELLS, MPI_DOUBLE,
                          MPI_STATUS_IGNORE);
    }
    MPI_File_close(&file);
    return MPI_Finalize();
}
