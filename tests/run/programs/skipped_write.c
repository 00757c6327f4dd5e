/* Rank 1 has nothing to write, leaves a collective write out, and goes on to close the file. */
#include "handshake.h"

#include <hdf5.h>
#include <mpi.h>

static __attribute__((noinline)) herr_t write_step(hid_t data)
{
    static const double field[64];
    hid_t transfer = H5Pcreate(H5P_DATASET_XFER);
    H5Pset_dxpl_mpio(transfer, H5FD_MPIO_COLLECTIVE);
    herr_t status =
        H5Dwrite(data, H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, transfer, field); /* WRITE */
    return status | H5Pclose(transfer);
}

int main(int argc, char **argv)
{
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    hid_t access = H5Pcreate(H5P_FILE_ACCESS);
    H5Pset_fapl_mpio(access, MPI_COMM_WORLD, MPI_INFO_NULL);
    hid_t file = H5Fcreate("field.h5", H5F_ACC_TRUNC, H5P_DEFAULT, access);
    hid_t cells = H5Screate_simple(1, (hsize_t[]){64}, NULL);
    hid_t data =
        H5Dcreate2(file, "field", H5T_NATIVE_DOUBLE, cells, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
    pause_at("ready");
    if (rank == 0)
        write_step(data);
    H5Dclose(data);
    H5Fclose(file); /* CLOSE */
    MPI_Finalize();
}
