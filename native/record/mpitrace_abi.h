/* SPDX-License-Identifier: Apache-2.0 */
/*
 * How to tell the three families of MPI library apart, and the constants of their mpi.h that no
 * query gives. The recorder and the BPF programs include this, and Python reads its #defines.
 */
#ifndef MPITRACE_ABI_H
#define MPITRACE_ABI_H

/* The standard ABI of MPI 5. It goes by the file's name: MPICH's has MPICH's symbols too. */
#define STANDARD_ABI_FILE_PREFIX "libmpi_abi."
#define STANDARD_ABI_HANDLE_BYTES 8
#define STANDARD_ABI_COMM_WORLD 0x101
#define STANDARD_ABI_COMM_NULL 0x100
#define STANDARD_ABI_NO_OP 0x3d
#define STANDARD_ABI_ANY_SOURCE (-1)
#define STANDARD_ABI_ROOT (-4)
#define STANDARD_ABI_PROC_NULL (-3)
#define STANDARD_ABI_LOCK_EXCLUSIVE 301
#define STANDARD_ABI_MODE_NOSUCCEED 16384
#define STANDARD_ABI_COMM_TYPE_SHARED 221
#define STANDARD_ABI_CART 211
#define STANDARD_ABI_GRAPH 212

/*
 * Open MPI's handles point to objects, which a copy relocation may have moved into the program.
 * These variables of the library hold the objects' final addresses.
 */
#define OPEN_MPI_COMM_WORLD_SYMBOL "ompi_mpi_comm_world_addr"
#define OPEN_MPI_COMM_NULL_SYMBOL "ompi_mpi_comm_null_addr"
#define OPEN_MPI_NO_OP_SYMBOL "ompi_mpi_op_no_op_addr"
#define OPEN_MPI_HANDLE_BYTES 8
#define OPEN_MPI_ANY_SOURCE (-1)
#define OPEN_MPI_ROOT (-4)
#define OPEN_MPI_PROC_NULL (-2)
#define OPEN_MPI_LOCK_EXCLUSIVE 1
#define OPEN_MPI_MODE_NOSUCCEED 16
#define OPEN_MPI_COMM_TYPE_SHARED 0
#define OPEN_MPI_CART 1
#define OPEN_MPI_GRAPH 2

/* MPICH, and the libraries that share its ABI, all define this symbol. */
#define MPICH_SYMBOL "MPIR_Dup_fn"
#define MPICH_HANDLE_BYTES 4
#define MPICH_COMM_WORLD 0x44000000
#define MPICH_COMM_NULL 0x04000000
#define MPICH_NO_OP 0x5800000e
#define MPICH_ANY_SOURCE (-2)
#define MPICH_ROOT (-3)
#define MPICH_PROC_NULL (-1)
#define MPICH_LOCK_EXCLUSIVE 234
#define MPICH_MODE_NOSUCCEED 16384
#define MPICH_COMM_TYPE_SHARED 1
#define MPICH_CART 2
#define MPICH_GRAPH 1
/* A basic datatype's handle has 0x4c in its top byte, and its size in the second lowest. */
#define MPICH_IS_BASIC_TYPE(type) ((type) >> 24 == 0x4c)
#define MPICH_BASIC_TYPE_SIZE(type) (((type) >> 8) & 0xff)

/* MPI_IN_PLACE is 1 or -1 in every family, and neither can be a buffer's address. */
#define IS_IN_PLACE(buffer) ((buffer) == 1 || (buffer) == -1)

#endif
