// An error handler throws through MPI_Send.
#include "handshake.h"
#include <mpi.h>
#include <stdexcept>

static void on_error(MPI_Comm *, int *, ...)
{
    throw std::runtime_error("no such rank");
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    pause_at("ready");
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(on_error, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    int caught = 0;
    for (int i = 0; i < 13; i++) {
        try {
            MPI_Send(&i, 1, MPI_INT, 9999, 0, MPI_COMM_WORLD);
        } catch (const std::runtime_error &) {
            caught++;
        }
    }
    for (int i = 0; i < 31; i++)
        MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    return caught != 13;
}
