/* Calls modular_mpi.c, and libraries of its own. */
#include "handshake.h"
#include "small_mpi.h"

int MPI_Rearrange(void), first(void);

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    pause_at("ready");
    int failed = MPI_Rearrange() || first();
    pause_at("done");
    return failed || MPI_Finalize();
}
