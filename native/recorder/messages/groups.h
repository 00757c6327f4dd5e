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
    uint64_t absent_neighbours; /* a bit for each that is past the edge of a grid */
    uint32_t world_ranks[];     /* each plus one; 0 until it is needed */
};

/* NULL if it cannot be known. */
struct group *mpitrace_group_of(const struct view *view);

/* For a neighbourhood collective that has succeeded. */
const struct group *mpitrace_group_with_neighbours(const struct view *view);

/* Lets a communicator that the call has made be asked about before its first use. */
void mpitrace_note_communicator(const struct view *view);

uint32_t mpitrace_translate(const struct view *view, int rank);

/* For a rank that is not negative: the same in the world, or MPITRACE_PEER_UNKNOWN. */
static inline uint32_t world_rank_of(const struct view *view, int rank)
{
    const struct signature *signature = view->signature;
    handle key = handle_at(view, signature->comm | signature->win);
    if (key && key == view->reader->library->family.world)
        return rank;
    const struct cached *cached = cache_find(view->reader->groups, key);
    const struct group *group = cached ? cached->group : NULL;
    if (group && rank < group->size && group->world_ranks[rank])
        return group->world_ranks[rank] - 1;
    return mpitrace_translate(view, rank);
}

#pragma GCC visibility pop
#endif
