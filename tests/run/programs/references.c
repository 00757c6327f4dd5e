/* Calls directly and through stored pointers, and prints its own pages' protections. */
#include "stand_in.h"

#include <string.h>

static int (*const constant[])(int) = {MPI_Barrier, PMPI_Barrier};
int (*variable)(int) = MPI_Barrier;

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    int (*volatile taken)(int) = MPI_Barrier;
    for (int i = 0; i < 13; i++)
        CHECK(MPI_Barrier(1) + constant[i % 2](2) + variable(3) + taken(4) == 10);
    CHECK(taken == variable);

    FILE *maps = fopen("/proc/self/maps", "r");
    for (char line[4096], protection[8]; fgets(line, sizeof line, maps);)
        if (sscanf(line, "%*s %7s", protection) == 1 &&
            (strstr(line, "/references") || strstr(line, "/libstand_in") || strstr(line, " rwx")))
            puts(protection);
    fclose(maps);
    return MPI_Finalize();
}
