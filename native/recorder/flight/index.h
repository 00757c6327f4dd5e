/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Finds the flight recorder's objects, channels and requests in the table. It is private, since the
 * job may write over the table. It is searched with no lock, and changed under the recorder's
 * mutex. A search that races with a change may miss, and is then repeated under the mutex.
 */
#ifndef MPITRACE_FLIGHT_INDEX_H
#define MPITRACE_FLIGHT_INDEX_H

#include "mpitrace_flight.h"

#include <stdbool.h>
#include <stddef.h>

#pragma GCC visibility push(hidden)

#define INDEX_BITS 12

/* A tag that counts the steps must not fill the section of channels. */
#define MOST_TAGS_OF_A_PLACE 64

/* A channel's scope is the address of its site, plus these. Other links have one of the rest. */
enum scope { RECEIVING_HALF = 1, FOLDED = 2, OBJECT_SCOPE = 4, REQUEST_SCOPE, EPOCH_SCOPE };

struct key {
    uintptr_t scope;
    uint64_t handle;
    uint64_t envelope;
};

struct link {
    struct key key;
    struct link *next;
    void *record;
    /* Of an object, or of the one that a channel is on. */
    struct mpitrace_object *object;
    uint32_t id;
    uint16_t number; /* of a channel, from 1 */
    uint16_t tags;   /* of a folded channel: how many have channels of their own */
    /* An object's first channel, a channel's next one, or a persistent request's. */
    struct link *channel;
    /* Of a Sendrecv's sends: the channel of its latest receive. */
    struct link *other_half;
};

extern struct link *mpitrace_index[1 << INDEX_BITS];

static inline __attribute__((always_inline)) struct link **bucket_of(struct key key)
{
    uint64_t mixed = (key.scope << 7) + key.handle + key.envelope;
    return &mpitrace_index[(mixed * 0x9e3779b97f4a7c15) >> (64 - INDEX_BITS)];
}

/* False only where the compiler can tell, and so leave out a comparison. */
static inline __attribute__((always_inline)) bool has_envelope(struct key key)
{
    return !__builtin_constant_p(key.scope) || key.scope == EPOCH_SCOPE;
}

static inline __attribute__((always_inline)) struct link *find_link(struct key key)
{
    struct link *link = __atomic_load_n(bucket_of(key), __ATOMIC_ACQUIRE);
    while (link &&
           __builtin_expect(link->key.handle != key.handle || link->key.scope != key.scope ||
                                (has_envelope(key) && link->key.envelope != key.envelope),
                            0))
        link = __atomic_load_n(&link->next, __ATOMIC_ACQUIRE);
    return link;
}

static inline __attribute__((always_inline)) struct key folded_key(struct key key)
{
    return (struct key){key.scope + FOLDED, key.handle, (uint32_t)key.envelope};
}

static inline void insert_link(struct link *link)
{
    link->next = *bucket_of(link->key);
    __atomic_store_n(bucket_of(link->key), link, __ATOMIC_RELEASE);
}

static inline void remove_link(const struct link *link)
{
    struct link **place = bucket_of(link->key);
    while (*place && *place != link)
        place = &(*place)->next;
    if (*place)
        __atomic_store_n(place, link->next, __ATOMIC_RELEASE);
}

#pragma GCC visibility pop
#endif
