/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The fast path for the commonest calls, once their handles are cached. It calls nothing and so
 * saves no register, which halves its cost. If anything is missing, it changes nothing and leaves
 * the call to any_call.c.
 */
#include "any_call.h"
#include "groups.h"
#include "messages.h"
#include "requests.h"
#include "traffic.h"

#define INLINE static inline __attribute__((always_inline))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define ARGUMENT(position) word_at(call, ARCH_ARGUMENT_WORD(position))

/* The argument positions of point-to-point calls. A reduction's count and type come one later. */
enum { COUNT = 1, TYPE, PEER, TAG, COMM, REQUEST };

INLINE bool recall_transfer(const struct call *call, struct reader *reader, uint32_t direction,
                            struct mpitrace_transfer *transfer)
{
    int peer = (int)ARGUMENT(PEER);
    transfer->tag = (int)ARGUMENT(TAG);
    if (!LIKELY(peer >= 0)) {
        transfer->peer = MPITRACE_PEER_ANY;
        return !direction && peer == reader->library->family.any_source;
    }
    bool is_known =
        recall_world_rank(reader, ARGUMENT(COMM) & reader->handle_mask, peer, &transfer->peer);
    transfer->peer |= direction;
    return is_known;
}

INLINE bool wait_for_peer(const struct call *call, struct reader *reader, uint32_t direction)
{
    struct mpitrace_transfer transfer;
    struct mpitrace_table_waits *waits = reader->waits;
    if (!LIKELY(waits && recall_transfer(call, reader, direction, &transfer)))
        return false;
    begin_waits(waits);
    waits->transfers[0] = transfer;
    end_waits(waits, 1, call);
    return true;
}

INLINE handle request_in(const struct reader *reader, const void *requests, size_t index)
{
    return reader->handle_mask == UINT32_MAX ? ((const uint32_t *)requests)[index]
                                             : ((const uint64_t *)requests)[index];
}

INLINE bool wait_for_requests(const struct call *call, struct reader *reader, unsigned count,
                              const void *requests)
{
    struct mpitrace_table_waits *waits = reader->waits;
    if (!LIKELY(waits && requests && count <= MPITRACE_MAX_TRANSFERS &&
                reader->world != UINT64_MAX))
        return false;
    begin_waits(waits);
    size_t listed = 0;
    for (size_t i = 0; i < count; i++) {
        struct mpitrace_transfer transfer =
            transfer_of_request(request_in(reader, requests, i), true);
        waits->transfers[listed] = transfer;
        listed += transfer.peer != NO_PEER;
    }
    end_waits(waits, listed, call);
    return true;
}

/* `peer` may be NULL. */
INLINE bool count_bytes(const struct call *call, struct reader *reader, int shift,
                        struct mpitrace_peer *peer)
{
    struct mpitrace_payload *payload = *payload_slot(call->site);
    const struct cached *type =
        cache_find(reader->types, ARGUMENT(TYPE + shift) & reader->handle_mask);
    /* With 31 bits of count, the product stays within the histogram. */
    if (!LIKELY(payload && type && type->type_size < 1 << (MPITRACE_SIZE_BUCKETS - 33)))
        return false;
    uint64_t bytes = (uint32_t)ARGUMENT(COUNT + shift) * type->type_size;
    payload->sent_bytes += bytes;
    payload->histogram[size_bucket(bytes)]++;
    if (peer) {
        peer->messages++;
        peer->sent_bytes += bytes;
    }
    return true;
}

INLINE bool count_send(const struct call *call, struct reader *reader,
                       struct mpitrace_transfer *send)
{
    if (!LIKELY(recall_transfer(call, reader, MPITRACE_TRANSFER_SEND, send)))
        return false;
    uint32_t world_rank = send->peer & ~MPITRACE_TRANSFER_SEND;
    return LIKELY(world_rank < reader->peer_room && reader->peers[world_rank]) &&
           count_bytes(call, reader, 0, reader->peers[world_rank]);
}

INLINE bool note_request(const struct call *call, const struct reader *reader,
                         struct mpitrace_transfer transfer)
{
    if (LIKELY(reader->world != UINT64_MAX))
        activate_request(request_in(reader, pointer_at(call, ARCH_ARGUMENT_WORD(REQUEST)), 0),
                         transfer);
    return true;
}

INLINE bool enter_fast(const struct call *call, enum fast_path kind)
{
    struct reader *reader = *reader_slot(call);
    if (!LIKELY(is_ready(reader, call) && !call->depth))
        return false;
    if (kind == SEND || kind == RECV)
        return wait_for_peer(call, reader, kind == SEND ? MPITRACE_TRANSFER_SEND : 0);
    if (kind == WAIT)
        return wait_for_requests(call, reader, 1, pointer_at(call, ARCH_ARGUMENT_WORD(0)));
    return wait_for_requests(call, reader, ARGUMENT(0), pointer_at(call, ARCH_ARGUMENT_WORD(1)));
}

INLINE bool leave_fast(const struct call *call, enum fast_path kind)
{
    struct reader *reader = *reader_slot(call);
    struct mpitrace_transfer transfer;
    if (!LIKELY(is_ready(reader, call)))
        return false;
    if (kind == REDUCTION)
        return count_bytes(call, reader, 1, NULL);
    if (kind == IRECV)
        return recall_transfer(call, reader, 0, &transfer) && note_request(call, reader, transfer);
    return count_send(call, reader, &transfer) &&
           (kind == SEND || note_request(call, reader, transfer));
}

#define AT_ENTRY(name, kind)                                                                       \
    static bool name(struct call *call)                                                            \
    {                                                                                              \
        return LIKELY(enter_fast(call, kind)) ? true : mpitrace_read_entry(call);                  \
    }
#define AT_RETURN(name, kind)                                                                      \
    static void name(const struct call *call, int32_t result)                                      \
    {                                                                                              \
        if (!LIKELY(!result && leave_fast(call, kind)))                                            \
            mpitrace_read_return(call, result);                                                    \
    }

AT_ENTRY(enter_send, SEND)
AT_ENTRY(enter_recv, RECV)
AT_ENTRY(enter_wait, WAIT)
AT_ENTRY(enter_waitall, WAITALL)
AT_RETURN(leave_send, SEND)
AT_RETURN(leave_isend, ISEND)
AT_RETURN(leave_irecv, IRECV)
AT_RETURN(leave_reduction, REDUCTION)

const struct reading_steps mpitrace_reading_steps[] = {
    [NO_FAST_PATH] = {mpitrace_read_entry, mpitrace_read_return},
    [SEND] = {enter_send, leave_send},
    [ISEND] = {NULL, leave_isend},
    [RECV] = {enter_recv, NULL},
    [IRECV] = {NULL, leave_irecv},
    [REDUCTION] = {NULL, leave_reduction},
    [WAIT] = {enter_wait, NULL},
    [WAITALL] = {enter_waitall, NULL},
};
