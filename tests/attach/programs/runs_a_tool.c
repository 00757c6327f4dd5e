/* Runs itself as a tool: linked with MPI, and with a rank's variables, but making no call. */
#include "handshake.h"
#include <mpi.h>

int main(int argc, char **argv)
{
    if (argc > 1) {
        pause_at("tool");
        return 0;
    }
    char command[4096];
    MPI_Init(&argc, &argv);
    snprintf(command, sizeof command, "'%s' tool; true", argv[0]);
    if (system(command) != 0)
        return 1;
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
