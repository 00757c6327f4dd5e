/* One rank, and the fault that its argument names. */
#include <mpi.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv)
{
    int in[4] = {0}, out[4] = {0};
    MPI_Init(&argc, &argv);
    if (strcmp(argv[1], "type") == 0)
        MPI_Send(out, 1, MPI_DATATYPE_NULL, 0, 0, MPI_COMM_WORLD);
    if (strcmp(argv[1], "communicator") == 0)
        MPI_Recv(in, 1, MPI_INT, 0, 0, MPI_COMM_NULL, MPI_STATUS_IGNORE);
    if (strcmp(argv[1], "requests") == 0)
        MPI_Waitall(3, NULL, (MPI_Status[3]){0});
    if (strcmp(argv[1], "free") == 0)
        MPI_Type_free(NULL);
    if (strcmp(argv[1], "uninitialized") == 0)
        MPI_Sendrecv(malloc(16), 4, MPI_INT, 0, 0, in, 4, MPI_INT, 0, 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
    return MPI_Finalize();
}
