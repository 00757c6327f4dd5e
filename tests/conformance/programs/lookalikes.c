/* Names that look like MPI calls and are not. */
#include "handshake.h"
#include "small_mpi.h"
#include <dlfcn.h>
#include <string.h>

int MPI_tuning[2] = {3, 4};

__attribute__((noinline)) int mpi_helper(int value)
{
    return value + MPI_tuning[0] + MPI_Barrier(0);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    pause_at("ready");
    int total = 0;
    for (int i = 0; i < 31; i++)
        total = mpi_helper(total);
    const char *table = dlsym(RTLD_DEFAULT, "MPI_Lookup_table");
    int intact = memcmp(table, "\1\2\3\4\5\6\7\10", 8) == 0;
    MPI_Finalize();
    return !(intact && total == 93);
}
