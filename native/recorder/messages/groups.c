/* SPDX-License-Identifier: Apache-2.0 */
#include "groups.h"

#include <stdlib.h>

static handle key_of(const struct view *view)
{
    return handle_at(view, view->signature->comm | view->signature->win);
}

static struct cached *remember(struct reader *reader, handle key)
{
    struct cached *cached = cache_find(reader->groups, key);
    if (!cached)
        cached = cache_vacancy(reader->groups, key);
    free(cached->group);
    *cached = (struct cached){.key = key};
    return cached;
}

void mpitrace_note_communicator(const struct view *view)
{
    handle made = handle_in(view, pointer_at(view->call, view->signature->newcomm), 0);
    if (!made || made == view->reader->library->family.null_communicator)
        return;
    struct query query = mpitrace_begin_query();
    remember(view->reader, made);
    mpitrace_end_query(query);
}

/* A program that has only sessions has no world, and neither has one that has finalized. */
static bool has_world(const struct library *library)
{
    int is_initialized;
    int is_finalized;
    return library->family.world && ASK(library, Initialized, &is_initialized) && is_initialized &&
           ASK(library, Finalized, &is_finalized) && !is_finalized;
}

/* The library's group of the ranks that the call addresses, which the caller frees. */
static bool take_members(const struct view *view, bool is_inter, handle *members)
{
    const struct library *library = view->reader->library;
    *members = 0;
    if (view->signature->win)
        return ASK(library, Win_get_group, key_of(view), members);
    return is_inter ? ASK(library, Comm_remote_group, key_of(view), members)
                    : ASK(library, Comm_group, key_of(view), members);
}

/*
 * The ranks of MPICH's thread communicators are threads. They are in no group, and are numbered
 * anew each time that the threads start.
 */
static bool has_threads_for_ranks(const struct view *view)
{
    int answer;
    return view->signature->comm &&
           ASK(view->reader->library, Comm_test_threadcomm, key_of(view), &answer) && answer;
}

static struct group *describe(const struct view *view)
{
    if (has_threads_for_ranks(view))
        return NULL;
    const struct library *library = view->reader->library;
    struct group found = {0};
    int is_inter = 0;
    if (view->signature->comm && !(ASK(library, Comm_test_inter, key_of(view), &is_inter) &&
                                   ASK(library, Comm_size, key_of(view), &found.own_size) &&
                                   ASK(library, Comm_rank, key_of(view), &found.own_rank)))
        return NULL;
    found.is_inter = is_inter;
    found.size = found.own_size;
    if (is_inter || view->signature->win) {
        handle members;
        if (!take_members(view, is_inter, &members))
            return NULL;
        bool has_size = ASK(library, Group_size, members, &found.size);
        if (!ASK(library, Group_free, &members) || !has_size)
            return NULL;
    }
    struct group *group = calloc(1, sizeof *group + found.size * sizeof *group->world_ranks);
    if (group)
        *group = found;
    return group;
}

struct group *mpitrace_group_of(const struct view *view)
{
    handle key = key_of(view);
    struct cached *cached = cache_find(view->reader->groups, key);
    if (cached && cached->group)
        return cached->group;
    if (!key || !(cached || mpitrace_is_valid_handle(view, key)))
        return NULL;
    struct query query = mpitrace_begin_query();
    struct group *group =
        view->has_succeeded || has_world(view->reader->library) ? describe(view) : NULL;
    remember(view->reader, key)->group = group;
    mpitrace_end_query(query);
    return group;
}

/* One rank at a time, since some libraries take quadratic time over a whole group. */
static uint32_t ask_world_rank(const struct view *view, bool is_inter, int rank)
{
    const struct library *library = view->reader->library;
    handle world = 0;
    handle members;
    int translated = -1;
    if (!has_world(library) || !library->Group_free ||
        !ASK(library, Comm_group, library->family.world, &world))
        return MPITRACE_PEER_UNKNOWN;
    if (take_members(view, is_inter, &members)) {
        if (!ASK(library, Group_translate_ranks, members, 1, &rank, world, &translated))
            translated = -1;
        library->Group_free(&members);
    }
    library->Group_free(&world);
    /* MPI_UNDEFINED, for a rank of another job, is negative everywhere. */
    return translated < 0 ? MPITRACE_PEER_UNKNOWN : (uint32_t)translated;
}

uint32_t mpitrace_world_rank(const struct view *view, int rank)
{
    uint32_t world_rank;
    if (recall_world_rank(view->reader, key_of(view), rank, &world_rank))
        return world_rank;
    struct group *group = view->reader->library->family.world ? mpitrace_group_of(view) : NULL;
    if (!group || rank >= group->size)
        return MPITRACE_PEER_UNKNOWN;
    struct query query = mpitrace_begin_query();
    world_rank = ask_world_rank(view, group->is_inter, rank);
    mpitrace_end_query(query);
    group->world_ranks[rank] = world_rank + 1;
    return world_rank;
}

static bool ask_grid_neighbours(const struct library *library, handle grid, struct group *group)
{
    int dimensions;
    if (!ASK(library, Cartdim_get, grid, &dimensions) || dimensions > 32)
        return false;
    group->neighbours = 2 * dimensions;
    for (int dimension = 0; dimension < dimensions; dimension++) {
        int below;
        int above;
        if (!ASK(library, Cart_shift, grid, dimension, 1, &below, &above))
            return false;
        group->absent_neighbours |= (uint64_t)((below < 0) + 2 * (above < 0)) << 2 * dimension;
    }
    return true;
}

/* The libraries let MPI_PROC_NULL be a neighbour in a distributed graph. */
static bool ask_graph_neighbours(const struct library *library, handle graph, struct group *group)
{
    int in;
    int out;
    int is_weighted;
    if (!ASK(library, Dist_graph_neighbors_count, graph, &in, &out, &is_weighted))
        return false;
    /* Room for the destinations, the sources, and the weights of each. */
    size_t both = (size_t)in + out;
    int *ranks = calloc(2 * both + 1, sizeof *ranks);
    bool is_known = ranks && ASK(library, Dist_graph_neighbors, graph, in, ranks + out,
                                 ranks + both + out, out, ranks, ranks + both);
    group->neighbours = out;
    for (int i = 0; is_known && i < out; i++) {
        is_known = ranks[i] >= 0 || i < 64;
        if (is_known && ranks[i] < 0)
            group->absent_neighbours |= UINT64_C(1) << i;
    }
    free(ranks);
    return is_known;
}

static bool ask_neighbours(const struct library *library, handle communicator, struct group *group)
{
    int kind;
    if (!library->family.world || !ASK(library, Topo_test, communicator, &kind) || kind < 0)
        return false;
    if (kind == library->family.cartesian)
        return ask_grid_neighbours(library, communicator, group);
    if (kind == library->family.graph)
        return ASK(library, Graph_neighbors_count, communicator, group->own_rank,
                   &group->neighbours);
    return ask_graph_neighbours(library, communicator, group);
}

const struct group *mpitrace_group_with_neighbours(const struct view *view)
{
    struct group *group = mpitrace_group_of(view);
    if (group && !group->knows_neighbours) {
        struct query query = mpitrace_begin_query();
        group->knows_neighbours = ask_neighbours(view->reader->library, key_of(view), group);
        mpitrace_end_query(query);
    }
    return group && group->knows_neighbours ? group : NULL;
}
