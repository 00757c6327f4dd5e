/* SPDX-License-Identifier: Apache-2.0 */
/* One rank takes 256 MB and is then killed: by the out-of-memory killer if the job may not have
 * that much, and else by itself, which stands for any other SIGKILL.
 */
#include "example.h"

#include <signal.h>

#define MESH_BYTES (256 << 20)

int main(int argc, char **argv)
{
    start(argc, argv);
    if (rank == faulty) {
        volatile char *mesh = malloc(MESH_BYTES);
        for (int byte = 0; mesh && byte < MESH_BYTES; byte += 4096)
            mesh[byte] = 1;
        compute(0.6);
        raise(SIGKILL);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
