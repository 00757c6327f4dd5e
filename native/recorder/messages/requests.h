/* SPDX-License-Identifier: Apache-2.0 */
/* What requests stand for. All threads share these, since one may wait for another's request. */
#ifndef MPITRACE_MESSAGES_REQUESTS_H
#define MPITRACE_MESSAGES_REQUESTS_H

#include "cache.h"
#include "sizes.h"

#pragma GCC visibility push(hidden)

/* As a transfer's peer, where there is nothing to wait for. */
#define NO_PEER (MPITRACE_PEER_ANY - 1)

/*
 * Stands for operations that a wait includes and that we cannot describe. No real send has a
 * negative tag.
 */
#define UNREAD_TRANSFER                                                                            \
    ((struct mpitrace_transfer){MPITRACE_TRANSFER_SEND | MPITRACE_PEER_UNKNOWN, -1})

#define ACTIVE_BITS 12

/* A request in flight. A newer one may take its slot, and it is then left out of a wait. */
struct active_request {
    uint64_t check; /* mixes the handle with the rest, so that a torn slot matches no request */
    uint64_t transfer;
};
extern struct active_request mpitrace_active_requests[1 << ACTIVE_BITS];

union packed_transfer {
    struct mpitrace_transfer transfer;
    uint64_t word;
};

static inline uint64_t check_of(handle request, uint64_t transfer)
{
    return request ^ (transfer * UINT64_C(0x9e3779b97f4a7c15));
}

static inline void activate_request(handle request, struct mpitrace_transfer transfer)
{
    struct active_request *slot = &mpitrace_active_requests[hash_handle(request, ACTIVE_BITS)];
    uint64_t word = (union packed_transfer){transfer}.word;
    __atomic_store_n(&slot->check, check_of(request, word), __ATOMIC_RELAXED);
    __atomic_store_n(&slot->transfer, word, __ATOMIC_RELAXED);
}

static inline struct mpitrace_transfer transfer_of_request(handle request, bool is_last_use)
{
    struct active_request *slot = &mpitrace_active_requests[hash_handle(request, ACTIVE_BITS)];
    uint64_t word = __atomic_load_n(&slot->transfer, __ATOMIC_RELAXED);
    if (!request || __atomic_load_n(&slot->check, __ATOMIC_RELAXED) != check_of(request, word))
        return (struct mpitrace_transfer){.peer = NO_PEER};
    if (is_last_use)
        __atomic_store_n(&slot->check, 0, __ATOMIC_RELAXED);
    return (union packed_transfer){.word = word}.transfer;
}

/* What each start of a persistent request does. */
struct plan {
    struct amount amount;
    struct mpitrace_transfer transfer;
};

/* Past about 30,000 at once, some find no room, and their starts are of unknown size. */
void mpitrace_keep_plan(handle request, struct plan plan);

/* NULL if the request was not seen being made. */
const struct plan *mpitrace_find_plan(handle request);

void mpitrace_drop_plan(handle request);

#pragma GCC visibility pop
#endif
