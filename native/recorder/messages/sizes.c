/* SPDX-License-Identifier: Apache-2.0 */
#include "sizes.h"

#include "groups.h"
#include "mpitrace_abi.h"

static const struct amount unknown = {UNKNOWN_SIZE, UNKNOWN_SIZE};

static uint64_t ask_type_size(const struct view *view, handle type)
{
    if (!type || !mpitrace_is_valid_handle(view, type))
        return UNKNOWN_SIZE;
    const struct library *library = view->reader->library;
    int64_t size = -1;
    struct query query = mpitrace_begin_query();
    bool has_answer =
        ASK(library, Type_size_x, type, &size) || ASK(library, Type_size_c, type, &size);
    mpitrace_end_query(query);
    struct cached *cached = cache_vacancy(view->reader->types, type);
    *cached = (struct cached){.key = type,
                              .type_size = has_answer && size >= 0 ? (uint64_t)size : UNKNOWN_SIZE};
    return cached->type_size;
}

static int64_t count_at(const struct view *view, uint8_t place)
{
    return view->signature->has_large_counts ? (int64_t)word_at(view->call, place)
                                             : int_at(view, place);
}

static uint64_t bytes_of(const struct view *view, int64_t elements, handle type)
{
    /* With nothing to move, a library may accept anything for the datatype. */
    if (elements <= 0)
        return elements ? UNKNOWN_SIZE : 0;
    const struct cached *cached = cache_find(view->reader->types, type);
    uint64_t size = cached ? cached->type_size : ask_type_size(view, type);
    return size == UNKNOWN_SIZE ? size : elements * size;
}

/* The blocks from `first` up to `end`, less those that have a bit in `absent`. */
static uint64_t bytes_in(const struct view *view, const struct amount_places *places, int first,
                         int end, uint64_t absent)
{
    if (!places->counts) {
        int64_t count = places->count ? count_at(view, places->count) : 1;
        int blocks = end - first - (absent ? __builtin_popcountll(absent) : 0);
        return bytes_of(view, count * blocks, handle_at(view, places->type));
    }
    const void *counts = pointer_at(view->call, places->counts);
    uint64_t bytes = 0;
    int64_t elements = 0;
    for (int block = first; block < end; block++, absent >>= 1) {
        if (absent & 1)
            continue;
        int64_t count = view->signature->has_large_counts ? ((const int64_t *)counts)[block]
                                                          : ((const int *)counts)[block];
        elements += count;
        if (places->types && count)
            bytes = add_sizes(
                bytes, bytes_of(view, count,
                                handle_in(view, pointer_at(view->call, places->types), block)));
    }
    return places->types ? bytes : bytes_of(view, elements, handle_at(view, places->type));
}

static const struct amount_places *source_of(const struct view *view)
{
    const struct signature *signature = view->signature;
    int64_t buffer = signature->buffer ? (int64_t)word_at(view->call, signature->buffer) : 0;
    return IS_IN_PLACE(buffer) ? &signature->received : &signature->sent;
}

static struct amount sending(const struct view *view, int first, int end, uint64_t absent)
{
    return (struct amount){.sent = bytes_in(view, source_of(view), first, end, absent)};
}

static struct amount fetching(const struct view *view)
{
    return (struct amount){.fetched = bytes_in(view, &view->signature->received, 0, 1, 0)};
}

static struct amount own_block(const struct view *view)
{
    if (view->signature->partitions)
        return sending(view, 0, int_at(view, view->signature->partitions), 0);
    if (!source_of(view)->counts)
        return sending(view, 0, 1, 0);
    const struct group *group = mpitrace_group_of(view);
    return group ? sending(view, group->own_rank, group->own_rank + 1, 0) : unknown;
}

static struct amount from_root(const struct view *view)
{
    int root = int_at(view, view->signature->root);
    const struct family *family = &view->reader->library->family;
    const struct group *group = mpitrace_group_of(view);
    if (!group || (root < 0 && !family->root))
        return unknown;
    if (root < 0 ? root == family->root : !group->is_inter && root == group->own_rank)
        return sending(view, 0, view->signature->shape == SCATTER ? group->size : 1, 0);
    return root < 0 ? (struct amount){0} : fetching(view);
}

static struct amount exchange(const struct view *view)
{
    handle no_op = view->reader->library->family.no_op;
    if (view->signature->op && !no_op)
        return unknown;
    struct amount amount = fetching(view);
    if (!view->signature->op || handle_at(view, view->signature->op) != no_op)
        amount.sent = own_block(view).sent;
    return amount;
}

struct amount mpitrace_amount_of(const struct view *view)
{
    if (view->signature->dest && int_at(view, view->signature->dest) < 0)
        return (struct amount){0}; /* MPI_PROC_NULL */
    const struct group *group;
    switch (view->signature->shape) {
    case ONCE:
        return own_block(view);
    case TO_ROOT:
        /* The root's side of an intercommunicator passes a negative root, and sends nothing. */
        return int_at(view, view->signature->root) < 0 ? (struct amount){0} : own_block(view);
    case FROM_ROOT:
    case SCATTER:
        return from_root(view);
    case TO_EACH:
        group = mpitrace_group_of(view);
        return group ? sending(view, 0, group->size, 0) : unknown;
    case TO_OWN_GROUP:
        group = mpitrace_group_of(view);
        return group ? sending(view, 0, group->own_size, 0) : unknown;
    case TO_NEIGHBOURS:
        group = mpitrace_group_with_neighbours(view);
        return group ? sending(view, 0, group->neighbours, group->absent_neighbours) : unknown;
    case FETCH:
        return fetching(view);
    case EXCHANGE:
        return exchange(view);
    default:
        return (struct amount){0};
    }
}
