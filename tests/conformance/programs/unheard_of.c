/* Calls functions that are in no standard. */
#include "handshake.h"
#include "small_mpi.h"

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    pause_at("ready");
    int value = 0;
    for (int i = 0; i < 13; i++)
        value = MPI_Teleport(value);
    for (int i = 0; i < 29; i++)
        value = MPIX_Levitate(value);
    MPI_Finalize();
    return value != 42;
}
