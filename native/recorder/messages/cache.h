/* SPDX-License-Identifier: Apache-2.0 */
/* What one thread has learned about handles. An entry may be pushed out, and is learned again. */
#ifndef MPITRACE_MESSAGES_CACHE_H
#define MPITRACE_MESSAGES_CACHE_H

#include "library.h"

#include <stddef.h>

#pragma GCC visibility push(hidden)

#define CACHE_BITS 9
#define CACHE_WAYS 4
#define CACHE_SLOTS ((1 << CACHE_BITS) + CACHE_WAYS)

struct cached {
    handle key; /* 0 if the slot is free; no MPI has a handle of 0 that is worth a query */
    union {
        uint64_t type_size;
        struct group *group; /* NULL until something is asked about it */
    };
};

/*
 * Hashes a handle's low 32 bits: where its width is unknown, no more can safely be read from
 * memory.
 */
static inline size_t hash_handle(uint32_t low_half, unsigned bits)
{
    return (low_half * UINT64_C(0x9e3779b97f4a7c15)) >> (64 - bits);
}

static inline struct cached *cache_find(struct cached *cache, handle key)
{
    struct cached *slots = &cache[hash_handle(key, CACHE_BITS)];
    for (int way = 0; way < CACHE_WAYS; way++)
        if (__builtin_expect(slots[way].key == key, 1))
            return key ? &slots[way] : NULL;
    return NULL;
}

/* The slot for a key that is not there. It may still hold another. */
static inline struct cached *cache_vacancy(struct cached *cache, handle key)
{
    struct cached *slots = &cache[hash_handle(key, CACHE_BITS)];
    for (int way = 0; way < CACHE_WAYS; way++)
        if (!slots[way].key)
            return &slots[way];
    return &slots[CACHE_WAYS - 1];
}

#pragma GCC visibility pop
#endif
