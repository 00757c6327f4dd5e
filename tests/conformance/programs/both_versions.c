/* Calls each version in two_versions.c, and fails if it reaches the other. */
#include "handshake.h"
#include "small_mpi.h"

int MPI_Ibarrier(void);
int old_ibarrier(void);
__asm__(".symver old_ibarrier, MPI_Ibarrier@MPI_1");

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    pause_at("ready");
    for (int i = 0; i < 13; i++)
        if (old_ibarrier() != 1)
            return 1;
    for (int i = 0; i < 29; i++)
        if (MPI_Ibarrier() != 2)
            return 1;
    return MPI_Finalize();
}
