/* SPDX-License-Identifier: Apache-2.0 */
/* Every rank on the node of the faulty rank takes eight times as long. Run it on several nodes. */
#include "example.h"

#include <string.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    start(argc, argv);
    char here[256] = "", slow[256] = "";
    gethostname(here, sizeof here - 1);
    strcpy(slow, here);
    MPI_Bcast(slow, sizeof slow, MPI_CHAR, faulty, MPI_COMM_WORLD);
    for (int step = 0; step < 10000; step++) {
        usleep(strcmp(here, slow) == 0 ? 160000 : 20000);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    return MPI_Finalize();
}
