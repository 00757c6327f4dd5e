/* Starts with MPI_Init_thread, and uses a large-count function beside its plain twin. */
#include "handshake.h"
#include <mpi.h>

int main(int argc, char **argv)
{
    int provided, value = 0;
    pause_at("ready");
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    for (int i = 0; i < 13; i++)
        MPI_Send_c(&value, 1, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD);
    for (int i = 0; i < 29; i++)
        MPI_Send(&value, 1, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD);
    return MPI_Finalize();
}
