/* SPDX-License-Identifier: Apache-2.0 */
/* Who is in a call's communicator or window. */
#ifndef MPITRACE_MESSAGES_GROUPS_H
#define MPITRACE_MESSAGES_GROUPS_H

#include "reader.h"

#pragma GCC visibility push(hidden)

struct group {
    int size; /* of the ranks that a call addresses: for an intercommunicator, the remote ones */
    int own_size, own_rank;
    bool is_inter;
    bool knows_neighbours;
    int neighbours;
    uint64_t absent_neighbours; /* a bit for each that is MPI_PROC_NULL */
    uint32_t world_ranks[];     /* each plus one; 0 until it is needed */
};

/* NULL if it cannot be known. */
struct group *mpitrace_group_of(const struct view *view);

/* For a neighbourhood collective that has succeeded. */
const struct group *mpitrace_group_with_neighbours(const struct view *view);

/* Lets a communicator that the call has made be asked about before its first use. */
void mpitrace_note_communicator(const struct view *view);

/* For a rank that is not negative: the same in the world, or MPITRACE_PEER_UNKNOWN. */
uint32_t mpitrace_world_rank(const struct view *view, int rank);

/* The same, if it is known already. */
static inline __attribute__((always_inline)) bool
recall_world_rank(struct reader *reader, handle key, int rank, uint32_t *world_rank)
{
    *world_rank = rank;
    if (key == reader->world)
        return true;
    const struct cached *cached = cache_find(reader->groups, key);
    if (__builtin_expect(!cached || !cached->group || rank >= cached->group->size, 0))
        return false;
    *world_rank = cached->group->world_ranks[rank] - 1;
    return *world_rank != UINT32_MAX;
}

#pragma GCC visibility pop
#endif
