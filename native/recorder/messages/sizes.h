/* SPDX-License-Identifier: Apache-2.0 */
/* How many bytes a call that has succeeded moved. */
#ifndef MPITRACE_MESSAGES_SIZES_H
#define MPITRACE_MESSAGES_SIZES_H

#include "reader.h"

#pragma GCC visibility push(hidden)

#define UNKNOWN_SIZE UINT64_MAX

/* Unknown if either is UNKNOWN_SIZE. */
struct amount {
    uint64_t sent, fetched;
};

uint64_t mpitrace_ask_type_size(const struct view *view, handle type);

struct amount mpitrace_any_amount(const struct view *view);

static inline int64_t count_at(const struct view *view, uint8_t place)
{
    return view->signature->has_large_counts ? (int64_t)word_at(view->call, place)
                                             : int_at(view, place);
}

static inline uint64_t bytes_of(const struct view *view, int64_t elements, handle type)
{
    /* With nothing to move, a library may accept anything for the datatype. */
    if (elements <= 0)
        return elements ? UNKNOWN_SIZE : 0;
    const struct cached *cached = cache_find(view->reader->types, type);
    uint64_t size = cached ? cached->type_size : mpitrace_ask_type_size(view, type);
    return size == UNKNOWN_SIZE ? size : elements * size;
}

static inline struct amount amount_of(const struct view *view)
{
    const struct signature *signature = view->signature;
    if (signature->dest && int_at(view, signature->dest) < 0)
        return (struct amount){0}; /* MPI_PROC_NULL */
    if (signature->shape != ONCE || (signature->buffer | signature->partitions))
        return mpitrace_any_amount(view);
    handle type = handle_at(view, signature->sent.type);
    return (struct amount){.sent = bytes_of(view, count_at(view, signature->sent.count), type)};
}

static inline uint64_t add_sizes(uint64_t one, uint64_t other)
{
    return one == UNKNOWN_SIZE || other == UNKNOWN_SIZE ? UNKNOWN_SIZE : one + other;
}

#pragma GCC visibility pop
#endif
