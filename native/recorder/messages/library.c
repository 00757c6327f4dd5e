/* SPDX-License-Identifier: Apache-2.0 */
#include "library.h"

#include <stdio.h>
#include <string.h>

struct library mpitrace_libraries[MAX_LIBRARIES];

struct finder {
    void *(*find)(const void *where, const char *name);
    const void *where;
};

static void *function(const struct finder *finder, const char *stem)
{
    char name[64];
    snprintf(name, sizeof name, "PMPI_%s", stem);
    void *found = finder->find(finder->where, name);
    return found ? found : finder->find(finder->where, name + 1);
}

static struct family family_of(const char *path, const struct finder *finder)
{
    /* MPICH's library for the standard ABI has MPICH's symbols too. */
    const char *slash = strrchr(path, '/');
    if (strncmp(slash ? slash + 1 : path, "libmpi_abi.", strlen("libmpi_abi.")) == 0)
        return (struct family){.handle_bytes = 8,
                               .world = 0x101,
                               .null_communicator = 0x100,
                               .no_op = 0x3d,
                               .any_source = -1,
                               .root = -4,
                               .cartesian = 211,
                               .graph = 212};
    /* The objects themselves may have been copied into the program, and these pointers follow. */
    const handle *world = finder->find(finder->where, "ompi_mpi_comm_world_addr");
    const handle *null = finder->find(finder->where, "ompi_mpi_comm_null_addr");
    const handle *no_op = finder->find(finder->where, "ompi_mpi_op_no_op_addr");
    if (world && null && no_op)
        return (struct family){.handle_bytes = 8,
                               .world = *world,
                               .null_communicator = *null,
                               .no_op = *no_op,
                               .any_source = -1,
                               .root = -4,
                               .cartesian = 1,
                               .graph = 2};
    if (finder->find(finder->where, "MPIR_Dup_fn"))
        return (struct family){.handle_bytes = 4,
                               .world = 0x44000000,
                               .null_communicator = 0x04000000,
                               .no_op = 0x5800000e,
                               .any_source = -2,
                               .root = -3,
                               .cartesian = 2,
                               .graph = 1};
    return (struct family){0};
}

uint8_t mpitrace_add_library(unsigned long identity, const char *path,
                             void *(*find)(const void *where, const char *name), const void *where)
{
    static uint8_t count = 1;
    for (uint8_t index = 1; index < count; index++)
        if (mpitrace_libraries[index].identity == identity)
            return index;
    if (count == MAX_LIBRARIES)
        return 0;
    const struct finder finder = {find, where};
    struct library *library = &mpitrace_libraries[count];
    library->identity = identity;
    library->family = family_of(path, &finder);
#define QUERY(name, ...) library->name = function(&finder, #name);
#include "queries.def"
    library->Comm_test_threadcomm = find(where, "PMPIX_Comm_test_threadcomm");
    return count++;
}
