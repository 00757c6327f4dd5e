/* Goes with small_mpi.c: a call that does its work in the libraries of layer.c. */
int work(void);

int PMPI_Rearrange(void)
{
    return work() != 0;
}

extern __typeof__(PMPI_Rearrange) MPI_Rearrange __attribute__((weak, alias("PMPI_Rearrange")));
