/* Implements small_mpi.h. With PMPI_ONLY, the MPI_ names are left to profiling_layer.c. */
#include "small_mpi.h"

static volatile int calls;

#ifdef PMPI_ONLY
#define ALIAS(name)
#else
#define ALIAS(name) extern __typeof__(P##name) name __attribute__((weak, alias("P" #name)));
#endif

#define DEFINE(name, parameters, result)                                                           \
    int P##name parameters                                                                         \
    {                                                                                              \
        calls++;                                                                                   \
        return result;                                                                             \
    }                                                                                              \
    ALIAS(name)

DEFINE(MPI_Init, (int *argc, char ***argv), 0)
DEFINE(MPI_Finalize, (void), 0)
DEFINE(MPI_Comm_rank, (int comm, int *rank), *rank = 0)
DEFINE(MPI_Comm_size, (int comm, int *size), (*size = 1) - 1)
DEFINE(MPI_Barrier, (int comm), 0)
DEFINE(MPI_Teleport, (int value), value + 1)

int MPIX_Levitate(int value)
{
    calls++;
    return value + 1;
}

/* Among the code, where a probe would be accepted and would overwrite its first byte. */
__attribute__((section(".text.table")))
const unsigned char MPI_Lookup_table[8] = {1, 2, 3, 4, 5, 6, 7, 8};
