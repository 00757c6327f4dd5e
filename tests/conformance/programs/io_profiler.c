/*
 * A profiler with the symbols of Darshan's preload: each wrapper has a PMPI_ alias, and finds the
 * next definition with dlsym. As MPI ends, it sums its counts and writes them through MPI-IO.
 */
#include <dlfcn.h>
#include <mpi.h>

#define NEXT(name) ((__typeof__(&name))dlsym(RTLD_NEXT, "P" #name))
#define ALIAS(name) __typeof__(name) P##name __attribute__((alias(#name)));

static int writes;

int MPI_Init(int *argc, char ***argv)
{
    return NEXT(MPI_Init)(argc, argv);
}

int MPI_File_write_all(MPI_File file, const void *data, int count, MPI_Datatype type,
                       MPI_Status *status)
{
    writes++;
    return NEXT(MPI_File_write_all)(file, data, count, type, status);
}

int MPI_Finalize(void)
{
    MPI_File log;
    for (int i = 0; i < 5; i++)
        PMPI_Allreduce(MPI_IN_PLACE, &writes, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    PMPI_File_open(MPI_COMM_WORLD, "log", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &log);
    PMPI_File_write_all(log, &writes, 1, MPI_INT, MPI_STATUS_IGNORE);
    PMPI_File_close(&log);
    return NEXT(MPI_Finalize)();
}

ALIAS(MPI_Init)
ALIAS(MPI_File_write_all)
ALIAS(MPI_Finalize)
