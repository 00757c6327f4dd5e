/* Is nearly always in a call: short ones until the file "cool" appears, then long ones until
 * "done". */
#include "handshake.h"
#include <mpi.h>

static double call_seconds = 1e-5, longest;

static void linger(void *in, void *inout, int *count, MPI_Datatype *type)
{
    for (double begun = now(); now() - begun < call_seconds;)
        continue;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Op op;
    MPI_Op_create(linger, 1, &op);
    pause_at("ready");
    for (int turn = 0, sum = 0; call_seconds < 0.01 || access("done", F_OK) != 0; turn++) {
        if (turn % 1000 == 0 && access("cool", F_OK) == 0)
            call_seconds = 0.1;
        double begun = now();
        MPI_Reduce_local(&turn, &sum, 1, MPI_INT, op);
        double seconds = now() - begun;
        longest = seconds > longest ? seconds : longest;
    }
    tell("longest", longest);
    return MPI_Finalize();
}
