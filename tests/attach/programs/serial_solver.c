/* Calls MPI as Ipopt does, which links with the stubs of sequential MUMPS. */
#include "handshake.h"

int MPI_Init(int *argc, char ***argv), MPI_Comm_rank(int comm, int *rank), MPI_Finalize(void);

int main(int argc, char **argv)
{
    int rank = -1;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(0, &rank);
    pause_at("ready");
    return MPI_Finalize() + rank;
}
