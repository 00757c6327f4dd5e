/* SPDX-License-Identifier: Apache-2.0 */
/* An MPI library's local queries, and the few constants that no query gives. */
#ifndef MPITRACE_MESSAGES_LIBRARY_H
#define MPITRACE_MESSAGES_LIBRARY_H

#include <stdbool.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

/* An MPI handle: an int or a pointer. Either is passed in the low bits of one register. */
typedef uint64_t handle;

/* All zeros for a library of no known family. */
struct family {
    unsigned handle_bytes;
    handle world, null_communicator, no_op;
    int any_source, root, cartesian, graph;
};

struct library {
    unsigned long identity;
    struct family family;
#define QUERY(name, ...) int (*name)(__VA_ARGS__);
#include "queries.def"
#undef QUERY
    int (*Comm_test_threadcomm)(handle, int *); /* an extension of MPICH's */
    const void *predefined[128];
};

/* Those of predefined.def, and then NULL. */
extern const char *const mpitrace_predefined_symbols[];

/* Index 0 stands for an unknown library, and has no queries. */
#define MAX_LIBRARIES 16
extern struct library mpitrace_libraries[MAX_LIBRARIES];

/*
 * The index of the library whose symbols `find` gives, or 0 if there is no room. Not thread-safe.
 */
uint8_t mpitrace_add_library(unsigned long identity, const char *path,
                             void *(*find)(const void *where, const char *name), const void *where);

#pragma GCC visibility pop
#endif
