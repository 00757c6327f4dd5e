/* SPDX-License-Identifier: Apache-2.0 */
/* The rows of arguments.def, in the form in which a call's arguments are looked up. */
#ifndef MPITRACE_MESSAGES_SIGNATURES_H
#define MPITRACE_MESSAGES_SIGNATURES_H

#include <stdbool.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

enum shape {
    NOTHING,
    FREE,
    FREE_ALL,
    FREE_REQUEST,
    WAIT_ALL,
    WAIT_ANY,
    START,
    /* The rest have a size of their own. */
    ONCE,
    TO_ROOT,
    FROM_ROOT,
    SCATTER,
    TO_EACH,
    TO_OWN_GROUP,
    TO_NEIGHBOURS,
    FETCH,
    EXCHANGE,
};

/* The calls that are frequent enough for a path of their own. */
enum fast_path { NO_FAST_PATH, SEND, ISEND, RECV, IRECV, REDUCTION, WAIT, WAITALL };

/* Every place is an ARCH_ARGUMENT_WORD, or 0 if the call has no such argument. */
struct amount_places {
    uint8_t count, counts, type, types;
};

struct signature {
    uint8_t shape;
    uint8_t fast_path;
    bool has_large_counts;
    bool waits_for_peers; /* there is something to read at its entry */
    bool has_results;     /* and at its return */
    struct amount_places sent, received;
    uint8_t buffer, partitions, dest, tag, source, recvtag, root, op, comm, win;
    uint8_t request, persistent, requests, newcomm, freed;
};

/* The first is blank. */
extern struct signature mpitrace_signatures[UINT8_MAX + 1];

/* The index of a C function's signature, or 0. Not thread-safe. */
uint8_t mpitrace_find_signature(const char *name);

/* Whether other calls would be misread if such a call went unseen. */
bool mpitrace_changes_handles(const struct signature *signature);

#pragma GCC visibility pop
#endif
