/* SPDX-License-Identifier: Apache-2.0 */
#include "traffic.h"

#include "sites.h"
#include "table.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

struct mpitrace_payload *mpitrace_payloads[MPITRACE_MAX_SITES];

struct addition {
    enum table_section section;
    const void *element;
    void *copy;
};

static bool is_full[SECTION_COUNT];

static void append(void *argument)
{
    struct addition *addition = argument;
    addition->copy = mpitrace_append(addition->section, addition->element);
    __atomic_store_n(&is_full[addition->section], !addition->copy, __ATOMIC_RELAXED);
}

static void *add(enum table_section section, const void *element)
{
    struct addition addition = {section, element, NULL};
    if (!__atomic_load_n(&is_full[section], __ATOMIC_RELAXED))
        mpitrace_exclusively(append, &addition);
    return addition.copy;
}

struct mpitrace_payload *mpitrace_add_payload(const struct mpitrace_site *site)
{
    struct mpitrace_payload blank = {.return_address = site->return_address,
                                     .function = site->function};
    if (site->flags & MPITRACE_SITE_PAUSED)
        blank.function |= MPITRACE_PAUSED;
    return *payload_slot(site) = add(PAYLOADS, &blank);
}

struct mpitrace_table_waits *mpitrace_add_waits(struct reader *reader)
{
    static const struct mpitrace_table_waits blank;
    return reader->waits = add(WAITS, &blank);
}

static bool make_room_for(struct reader *reader, uint32_t world_rank)
{
    if (world_rank < reader->peer_room)
        return true;
    size_t room = 2 * (size_t)world_rank + 16;
    int saved_errno = errno;
    struct mpitrace_peer **peers = (struct mpitrace_peer **)calloc(room, sizeof(void *));
    if (peers) {
        if (reader->peers)
            memcpy((void *)peers, (void *)reader->peers, reader->peer_room * sizeof(void *));
        free((void *)reader->peers);
        reader->peers = peers;
        reader->peer_room = room;
    }
    errno = saved_errno;
    return peers != NULL;
}

struct mpitrace_peer *mpitrace_add_peer(struct reader *reader, uint32_t world_rank)
{
    struct mpitrace_peer *peer = NULL;
    if (world_rank != MPITRACE_PEER_UNKNOWN && make_room_for(reader, world_rank))
        peer = reader->peers[world_rank] = add(PEERS, &(struct mpitrace_peer){.rank = world_rank});
    if (!peer)
        __atomic_fetch_add(&mpitrace_table->unplaced_messages, 1, __ATOMIC_RELAXED);
    return peer;
}
