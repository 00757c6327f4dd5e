/* SPDX-License-Identifier: Apache-2.0 */
/* Adds what calls moved, and to whom, to the thread's own records in the table. */
#ifndef MPITRACE_MESSAGES_TRAFFIC_H
#define MPITRACE_MESSAGES_TRAFFIC_H

#include "sizes.h"

#pragma GCC visibility push(hidden)

extern struct mpitrace_payload *mpitrace_payloads[MPITRACE_MAX_SITES];

/*
 * Each returns NULL if the table has no room. mpitrace_add_peer then counts the message as
 * unplaced.
 */
struct mpitrace_payload *mpitrace_add_payload(const struct mpitrace_site *site);
struct mpitrace_table_waits *mpitrace_add_waits(struct reader *reader);
struct mpitrace_peer *mpitrace_add_peer(struct reader *reader, uint32_t world_rank);

static inline void begin_waits(struct mpitrace_table_waits *waits)
{
    __atomic_store_n(&waits->entered_at, 0, __ATOMIC_RELAXED);
    __atomic_thread_fence(__ATOMIC_RELEASE);
}

static inline void end_waits(struct mpitrace_table_waits *waits, unsigned count,
                             const struct call *call)
{
    waits->count = count;
    __atomic_store_n(&waits->entered_at, call->entered_at, __ATOMIC_RELEASE);
}

static inline unsigned size_bucket(uint64_t bytes)
{
    return 63 ^ __builtin_clzll(2 * bytes + 1);
}

static inline struct mpitrace_payload **payload_slot(const struct mpitrace_site *site)
{
    return &mpitrace_payloads[(uintptr_t)site / sizeof *site % MPITRACE_MAX_SITES];
}

static inline void count_payload(const struct mpitrace_site *site, struct amount amount)
{
    struct mpitrace_payload *payload = *payload_slot(site);
    if (__builtin_expect(!payload, 0) && !(payload = mpitrace_add_payload(site)))
        return;
    uint64_t bytes = add_sizes(amount.sent, amount.fetched);
    if (__builtin_expect(bytes >> (MPITRACE_SIZE_BUCKETS - 1) != 0, 0)) {
        payload->unsized_calls++;
        return;
    }
    payload->sent_bytes += amount.sent;
    payload->fetched_bytes += amount.fetched;
    payload->histogram[size_bucket(bytes)]++;
}

static inline void count_message(struct reader *reader, uint32_t world_rank, uint64_t bytes)
{
    struct mpitrace_peer *peer = world_rank < reader->peer_room ? reader->peers[world_rank] : NULL;
    if (__builtin_expect(!peer, 0) && !(peer = mpitrace_add_peer(reader, world_rank)))
        return;
    peer->messages++;
    if (bytes == UNKNOWN_SIZE)
        peer->unsized_messages++;
    else
        peer->sent_bytes += bytes;
}

#pragma GCC visibility pop
#endif
