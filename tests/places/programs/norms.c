/* Rank 0 waits for rank 1 in a norm of PETSc's. The declarations spare the tests its headers. */
#include "handshake.h"
#include <mpi.h>

typedef struct vector *Vec;
enum { NORM_2 = 1, DETERMINE = -1 };
int PetscInitializeNoArguments(void);
int PetscFinalize(void);
int VecCreateMPI(MPI_Comm communicator, int local, int global, Vec *vector);
int VecSetValues(Vec vector, int count, const int *rows, const double *values, int mode);
int VecNorm(Vec vector, int type, double *norm);

static double residual(Vec vector, int row)
{
    double norm = row;
    /* PETSc keeps a norm until the vector changes. */
    VecSetValues(vector, 1, &row, &norm, 1);
    VecNorm(vector, NORM_2, &norm); /* residual */
    return norm;
}

int main(void)
{
    int rank;
    Vec vector;
    PetscInitializeNoArguments();
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    VecCreateMPI(MPI_COMM_WORLD, 1, DETERMINE, &vector);
    pause_at("ready");
    for (int step = 0; step < 23; step++) {
        usleep(50000 * rank);
        residual(vector, rank);
    }
    pause_at("done");
    return PetscFinalize();
}
