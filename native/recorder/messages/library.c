/* SPDX-License-Identifier: Apache-2.0 */
#include "library.h"

#include "mpitrace_abi.h"

#include <stdio.h>
#include <string.h>

struct library mpitrace_libraries[MAX_LIBRARIES];

const char *const mpitrace_predefined_symbols[] = {
#define HANDLE(name, symbol, ...) #symbol,
#define DATATYPE(symbol, bytes) #symbol,
#include "predefined.def"
    NULL};
_Static_assert(sizeof mpitrace_predefined_symbols <= sizeof mpitrace_libraries->predefined,
               "each symbol has its place");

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
    const char *slash = strrchr(path, '/');
    const char *file = slash ? slash + 1 : path;
    if (strncmp(file, STANDARD_ABI_FILE_PREFIX, strlen(STANDARD_ABI_FILE_PREFIX)) == 0)
        return (struct family){.handle_bytes = STANDARD_ABI_HANDLE_BYTES,
                               .world = STANDARD_ABI_COMM_WORLD,
                               .null_communicator = STANDARD_ABI_COMM_NULL,
                               .no_op = STANDARD_ABI_NO_OP,
                               .any_source = STANDARD_ABI_ANY_SOURCE,
                               .root = STANDARD_ABI_ROOT,
                               .cartesian = STANDARD_ABI_CART,
                               .graph = STANDARD_ABI_GRAPH};
    const handle *world = finder->find(finder->where, OPEN_MPI_COMM_WORLD_SYMBOL);
    const handle *null = finder->find(finder->where, OPEN_MPI_COMM_NULL_SYMBOL);
    const handle *no_op = finder->find(finder->where, OPEN_MPI_NO_OP_SYMBOL);
    if (world && null && no_op)
        return (struct family){.handle_bytes = OPEN_MPI_HANDLE_BYTES,
                               .world = *world,
                               .null_communicator = *null,
                               .no_op = *no_op,
                               .any_source = OPEN_MPI_ANY_SOURCE,
                               .root = OPEN_MPI_ROOT,
                               .cartesian = OPEN_MPI_CART,
                               .graph = OPEN_MPI_GRAPH};
    if (finder->find(finder->where, MPICH_SYMBOL))
        return (struct family){.handle_bytes = MPICH_HANDLE_BYTES,
                               .world = MPICH_COMM_WORLD,
                               .null_communicator = MPICH_COMM_NULL,
                               .no_op = MPICH_NO_OP,
                               .any_source = MPICH_ANY_SOURCE,
                               .root = MPICH_ROOT,
                               .cartesian = MPICH_CART,
                               .graph = MPICH_GRAPH};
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
    for (size_t i = 0; mpitrace_predefined_symbols[i]; i++)
        library->predefined[i] = find(where, mpitrace_predefined_symbols[i]);
    return count++;
}
