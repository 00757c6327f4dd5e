/* With LAYER, a tool that gives each rank a world of its own. Without, a rank under it. */
#include <mpi.h>

#ifdef LAYER

static MPI_Comm real(MPI_Comm communicator)
{
    return communicator == MPI_COMM_WORLD ? MPI_COMM_SELF : communicator;
}

int MPI_Comm_size(MPI_Comm communicator, int *size)
{
    return PMPI_Comm_size(real(communicator), size);
}

int MPI_Alltoallw(const void *out, const int counts[], const int places[],
                  const MPI_Datatype types[], void *in, const int in_counts[],
                  const int in_places[], const MPI_Datatype in_types[], MPI_Comm communicator)
{
    return PMPI_Alltoallw(out, counts, places, types, in, in_counts, in_places, in_types,
                          real(communicator));
}

#else

int main(int argc, char **argv)
{
    /* Only the first of each is the call's to read. */
    int counts[] = {3, 1}, places[] = {0, 0}, out[3] = {0}, in[3];
    MPI_Datatype types[] = {MPI_INT, (MPI_Datatype)5};
    MPI_Init(&argc, &argv);
    MPI_Alltoallw(out, counts, places, types, in, counts, places, types, MPI_COMM_WORLD);
    return MPI_Finalize();
}
#endif
