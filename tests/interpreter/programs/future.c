/* Stands for an interpreter that is newer than any that can be read. */
#include "handshake.h"

#include <mpi.h>
#include <unistd.h>

const unsigned long Py_Version = 0x036300f0;

__attribute__((noinline)) int _PyEval_EvalFrameDefault(int rank)
{
    for (int step = 0; step < 7; step++) {
        usleep(100000 * rank);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    pause_at("done");
    return 0;
}

int main(void)
{
    int rank;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    pause_at("ready");
    _PyEval_EvalFrameDefault(rank);
    return MPI_Finalize();
}
