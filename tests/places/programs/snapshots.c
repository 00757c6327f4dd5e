/* Rank 0 waits for rank 1 in a collective write of HDF5's. */
#include "handshake.h"
#include <hdf5.h>

static void write_step(hid_t dataset, hid_t transfer, hsize_t rank)
{
    hsize_t one = 1;
    double value = 0;
    hid_t memory = H5Screate_simple(1, &one, NULL), part = H5Dget_space(dataset);
    H5Sselect_hyperslab(part, H5S_SELECT_SET, &rank, NULL, &one, NULL);
    H5Dwrite(dataset, H5T_NATIVE_DOUBLE, memory, part, transfer, &value); /* write_step */
    H5Sclose(part);
    H5Sclose(memory);
}

int main(int argc, char **argv)
{
    int rank;
    hsize_t ranks = 2;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    hid_t access = H5Pcreate(H5P_FILE_ACCESS), transfer = H5Pcreate(H5P_DATASET_XFER);
    H5Pset_fapl_mpio(access, MPI_COMM_WORLD, MPI_INFO_NULL);
    H5Pset_dxpl_mpio(transfer, H5FD_MPIO_COLLECTIVE);
    hid_t file = H5Fcreate("snapshots.h5", H5F_ACC_TRUNC, H5P_DEFAULT, access);
    hid_t dataset = H5Dcreate2(file, "values", H5T_NATIVE_DOUBLE, H5Screate_simple(1, &ranks, NULL),
                               H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
    pause_at("ready");
    for (int step = 0; step < 23; step++) {
        usleep(50000 * rank);
        write_step(dataset, transfer, rank);
    }
    pause_at("done");
    H5Dclose(dataset);
    H5Fclose(file);
    return MPI_Finalize();
}
