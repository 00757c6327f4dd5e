/* A tool that defines no MPI name. It reduces its figures when asked, and again as MPI ends. */
#include <dlfcn.h>
#include <mpi.h>

static void flush(int figures)
{
    for (int sum = 0, i = 0; i < figures; i++)
        REDUCE(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
}

static int at_finalize(MPI_Comm comm, int key, void *value, void *state)
{
    flush(11);
    return MPI_SUCCESS;
}

void tool_flush(void)
{
    int key;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, at_finalize, &key, 0);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, 0);
    flush(7);
}

/* As a wrapper that the tool has put in the program's own tables would. */
int tool_barrier(MPI_Comm comm)
{
    return ((__typeof__(&MPI_Barrier))dlsym(RTLD_DEFAULT, "MPI_Barrier"))(comm);
}
