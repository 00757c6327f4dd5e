/* Tells whether an MPI call's return address was replaced, which cuts a backtrace short. */
#include "handshake.h"
#include <execinfo.h>
#include <mpi.h>
#include <stdbool.h>

static void *outermost;
static bool is_replaced;

static void *outermost_frame(void)
{
    void *frames[64];
    return frames[backtrace(frames, 64) - 1];
}

static void look(void *in, void *inout, int *count, MPI_Datatype *type)
{
    is_replaced = outermost_frame() != outermost;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Op op;
    MPI_Op_create(look, 1, &op);
    outermost = outermost_frame();
    pause_at("ready");
    for (int i = 0, sum = 0; i < 31; i++)
        MPI_Reduce_local(&i, &sum, 1, MPI_INT, op);
    tell("replaced", is_replaced);
    pause_at("done");
    return MPI_Finalize();
}
