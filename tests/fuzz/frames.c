/* A seed for unwind.c: imports, inlining, and a stack that is aligned by an expression. */
int MPI_Barrier(int);
int mpi_wait_f08_large_(void *);

static inline __attribute__((always_inline)) int inlined(int value)
{
    return MPI_Barrier(value) + 1;
}

int PMPI_Aligned(int count)
{
    _Alignas(64) char aligned[64];
    char sized[count];
    return mpi_wait_f08_large_(aligned) + mpi_wait_f08_large_(sized) + inlined(count);
}

int pmpi_send_(int value)
{
    return PMPI_Aligned(value) + inlined(value);
}
