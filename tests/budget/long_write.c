/* One collective write that goes on for minutes, in tiny rounds full of the library's own calls. */
#include "handshake.h"
#include <mpi.h>

enum { BYTES = 1 << 30 };

int main(int argc, char **argv)
{
    int rank;
    MPI_Info hints;
    MPI_File file;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Info_create(&hints);
    MPI_Info_set(hints, "romio_cb_write", "enable");
    MPI_Info_set(hints, "cb_buffer_size", "16");
    MPI_File_open(MPI_COMM_WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR, hints, &file);
    char *data = calloc(BYTES, 1);
    tell("writing", 1);
    MPI_File_write_at_all(file, (MPI_Offset)rank * BYTES, data, BYTES, MPI_BYTE, MPI_STATUS_IGNORE);
    return MPI_Finalize();
}
