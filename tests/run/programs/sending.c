/* Sends 7 times 33 bytes to rank 5 of what is MPICH's world, which is an argument on the stack. */
#include "stand_in.h"

int main(void)
{
    for (int i = 0; i < 7; i++)
        MPI_Sendrecv(NULL, 3, 11, 5, 0, NULL, 99, 13, 2, 0, 0x44000000, NULL);
    return MPI_Finalize();
}
