/* Uses flushing_tool.c, which must be preloaded. */
#include <dlfcn.h>
#include <mpi.h>

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    for (int sum = 0, i = 0; i < 3; i++)
        MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    ((void (*)(void))dlsym(RTLD_DEFAULT, "tool_flush"))();
    ((int (*)(MPI_Comm))dlsym(RTLD_DEFAULT, "tool_barrier"))(MPI_COMM_WORLD);
    return MPI_Finalize();
}
