/* SPDX-License-Identifier: Apache-2.0 */
/* A reduction whose operator takes ten minutes. The job is slow, but not hung. */
#include "example.h"

static void combine(void *in, void *out, int *count, MPI_Datatype *type)
{
    (void)count, (void)type;
    *(double *)out += *(double *)in + compute(600);
}

int main(int argc, char **argv)
{
    start(argc, argv);
    double residual = 1;
    MPI_Op operator;
    MPI_Op_create(combine, 1, &operator);
    MPI_Allreduce(MPI_IN_PLACE, &residual, 1, MPI_DOUBLE, operator, MPI_COMM_WORLD);
    return MPI_Finalize();
}
