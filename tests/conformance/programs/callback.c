/* MPI calls back into the program, which calls MPI again: both calls are the program's own. */
#include "handshake.h"
#include <mpi.h>

static int on_copy(MPI_Comm comm, int key, void *state, void *in, void *out, int *keep)
{
    *keep = 0;
    usleep(20000);
    return MPI_Barrier(MPI_COMM_SELF);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    pause_at("ready");
    int own, predefined;
    MPI_Comm_create_keyval(on_copy, MPI_COMM_NULL_DELETE_FN, &own, NULL);
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &predefined, NULL);
    MPI_Comm_set_attr(MPI_COMM_WORLD, own, NULL);
    MPI_Comm_set_attr(MPI_COMM_WORLD, predefined, NULL);
    for (int i = 0; i < 5; i++) {
        MPI_Comm copy;
        MPI_Comm_dup(MPI_COMM_WORLD, &copy);
        MPI_Comm_free(&copy);
    }
    return MPI_Finalize();
}
