/* SPDX-License-Identifier: Apache-2.0 */
/* All goes well in MPI, and one rank then cannot save its result. */
#include "example.h"

int main(int argc, char **argv)
{
    start(argc, argv);
    compute(0.2);
    MPI_Finalize();
    FILE *result = fopen(rank == faulty ? "/no/such/folder/result" : "/dev/null", "w");
    return result ? fclose(result) : 11;
}
