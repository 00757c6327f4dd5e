#include <mpi.h>

int main(int argc, char **argv)
{
    double in[3], out[3] = {0};
    MPI_Request request;
    MPI_Init(&argc, &argv);
    MPI_Irecv(in, 3, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD, &request);
    MPI_Bsend(out, 3, (MPI_Datatype)5, 0, 0, MPI_COMM_WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    return MPI_Finalize();
}
