/* With LIBRARY, an MPI of no known family. Without, a rank that uses it. */
int MPI_Init(int *argc, char ***argv);
int MPI_Send(const void *buffer, int count, int type, int dest, int tag, int comm);
int MPI_Finalize(void);

#ifdef LIBRARY

static volatile int calls;

int PMPI_Init(int *argc, char ***argv)
{
    return !++calls;
}

int MPI_Init(int *argc, char ***argv) __attribute__((alias("PMPI_Init")));

int MPI_Send(const void *buffer, int count, int type, int dest, int tag, int comm)
{
    return !++calls;
}

int MPI_Finalize(void)
{
    return !++calls;
}

#else
#include "handshake.h"

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    pause_at("ready");
    for (int i = 0; i < 13; i++)
        MPI_Send(argv, 1, 3, 0, 0, 1);
    pause_at("done");
    return MPI_Finalize();
}
#endif
