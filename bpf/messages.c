/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Reads sizes and peers from a call's arguments, for --messages. Without MESSAGES, nothing of it is
 * left. BPF cannot ask the library, so handles are decoded by family, and the rest is unknown.
 */
#include "mpitrace_maps.h"

#include "helpers.h"
#include "mpitrace_abi.h"
#include "registers.h"

#if MESSAGES

#define UNKNOWN ((u64)-1)
/* The ranks of the largest `v` collective that is added up. Older kernels have no loops. */
#define MAX_BLOCKS (HAS_COOKIES ? 1024 : 1)

struct message {
    u64 entered_at; /* of the call that it belongs to */
    u64 sent, fetched;
    u64 communicator;
    s64 dest; /* negative for none */
};

struct scratch {
    u64 arguments[MPITRACE_ABSENT + 1];
    struct message pending[MPITRACE_MAX_DEPTH];
};

BPF_HASH(signatures, struct mpitrace_signature_key, struct mpitrace_signature, MAX_SIGNATURES);
BPF_HASH(type_sizes, u64, u64, 256);
BPF_HASH(payloads, struct mpitrace_site_key, struct mpitrace_payload, MAX_PAYLOADS);
BPF_HASH(peers, struct mpitrace_peer_key, struct mpitrace_peer, MAX_PEERS);
BPF_HASH(unplaced, struct mpitrace_site_key, u64, MAX_PAYLOADS);
/* By thread: an old verifier allows a variable index in a map's value, but not on the stack. */
BPF_HASH(scratches, u64, struct scratch, MAX_THREADS);
BPF_ARRAY(blank_payload, struct mpitrace_payload, 1);

static __always_inline u64 argument(struct scratch *scratch, u64 position)
{
    OPAQUE(position);
    return scratch->arguments[position & MPITRACE_ABSENT];
}

static __always_inline u64 handle_at(struct scratch *scratch, struct mpitrace_signature *signature,
                                     u64 position)
{
    return argument(scratch, position) & signature->handle_mask;
}

/* Open MPI's constants are addresses, which the library keeps in variables. */
static __always_inline bool is_constant(struct mpitrace_signature *signature, u64 handle,
                                        u64 constant)
{
    return handle &&
           handle == (signature->family == MPITRACE_OPEN_MPI ? user_word(constant) : constant);
}

static __always_inline u64 size_of(struct mpitrace_signature *signature, u64 type)
{
    if (signature->family == MPITRACE_OPEN_MPI) {
        u64 size;
        if (!signature->type_size_at ||
            !read_user_safely(&size, sizeof size, type + signature->type_size_at))
            return UNKNOWN;
        return size;
    }
    if (signature->family == MPITRACE_MPICH && MPICH_IS_BASIC_TYPE(type))
        return MPICH_BASIC_TYPE_SIZE(type);
    u64 *size = type_sizes.lookup(&type);
    return size ? *size : UNKNOWN;
}

static __always_inline u64 sum_counts(u64 address, u32 blocks, u32 width)
{
    u64 total = 0;
    u64 count = 0;
    long failed = 0;
    if ((s64)address <= 0 || blocks > MAX_BLOCKS)
        return UNKNOWN;
#if MAX_BLOCKS > 1
#pragma nounroll
#endif
    for (u32 block = 0; block < MAX_BLOCKS; block++) {
        failed |= read_user(&count, width, (void *)(address + (u64)block * width));
        total += count;
        OPAQUE(blocks);
        if (block + 1 >= blocks)
            break;
    }
    return failed ? UNKNOWN : total;
}

/* The blocks of a buffer that a call moves. `blocks` is 0 if their number is unknown. */
struct extent {
    struct mpitrace_amount_places *places;
    u32 first, blocks;
};

static __always_inline u64 bytes_in(struct scratch *scratch, struct mpitrace_signature *signature,
                                    struct extent extent)
{
    struct mpitrace_amount_places *places = extent.places;
    u64 elements;
    if (!extent.blocks)
        return UNKNOWN;
    if (places->counts != MPITRACE_ABSENT) {
        u64 counts = argument(scratch, places->counts);
        elements = signature->has_large_counts
                       ? sum_counts(counts + 8 * (u64)extent.first, extent.blocks, 8)
                       : sum_counts(counts + 4 * (u64)extent.first, extent.blocks, 4);
    } else {
        u64 count = places->count == MPITRACE_ABSENT ? 1 : argument(scratch, places->count);
        elements = (signature->has_large_counts ? count : (u64)(s64)(int)count) * extent.blocks;
    }
    if ((s64)elements <= 0)
        return elements ? UNKNOWN : 0;
    u64 size = size_of(signature, handle_at(scratch, signature, places->type));
    return size == UNKNOWN ? size : elements * size;
}

/* A communicator's size, and the caller's rank in it, are known only for MPI_COMM_WORLD. */
static __always_inline void measure(struct scratch *scratch, struct mpitrace_signature *signature,
                                    struct message *message)
{
    u32 ranks = message->communicator ? 0 : signature->world_size;
    s64 buffer = argument(scratch, signature->buffer);
    int root = argument(scratch, signature->root);
    u32 shape = signature->shape;
    bool fetches = shape == MPITRACE_FETCH || shape == MPITRACE_EXCHANGE;
    struct extent extent = {&signature->sent, 0, 1};
    if (shape == MPITRACE_TO_ROOT && root < 0)
        return;
    if (shape == MPITRACE_FROM_ROOT || shape == MPITRACE_SCATTER) {
        fetches = root != signature->world_rank;
        extent.blocks = shape == MPITRACE_SCATTER && !fetches ? ranks : ranks != 0;
    }
    if (fetches || IS_IN_PLACE(buffer))
        extent.places = &signature->received;
    if (shape == MPITRACE_TO_EACH || shape == MPITRACE_TO_OWN_GROUP) {
        extent.blocks = ranks;
    } else if (shape <= MPITRACE_TO_ROOT && extent.places->counts != MPITRACE_ABSENT) {
        extent.first = signature->world_rank;
        extent.blocks = ranks != 0;
    }
    u64 bytes = bytes_in(scratch, signature, extent);
    if (fetches)
        message->fetched = bytes;
    else
        message->sent = bytes;
    /* MPI requires the two halves of an exchange to match. */
    if (shape == MPITRACE_EXCHANGE &&
        !is_constant(signature, handle_at(scratch, signature, signature->op), signature->no_op))
        message->sent = bytes;
}

static __always_inline void count_message(struct mpitrace_site_key *site, struct message *message)
{
    struct mpitrace_peer_key key = {site->return_address, message->communicator, site->slot,
                                    message->dest | (site->function & MPITRACE_PAUSED)};
    struct mpitrace_peer *peer = peers.lookup(&key);
    if (!peer) {
        struct mpitrace_peer blank = {0};
        peers.insert(&key, &blank);
        peer = peers.lookup(&key);
    }
    if (peer) {
        ADD(peer->messages, 1);
        if (message->sent == UNKNOWN)
            ADD(peer->unsized_messages, 1);
        else
            ADD(peer->sent_bytes, message->sent);
        return;
    }
    u64 none = 0;
    unplaced.insert(site, &none);
    u64 *count = unplaced.lookup(site);
    if (count)
        ADD(*count, 1);
}

static __always_inline void count_payload(struct mpitrace_site_key *site, struct message *message,
                                          bool has_failed)
{
    if (message->dest >= 0 && !has_failed)
        count_message(site, message);
    struct mpitrace_payload *payload = payloads.lookup(site);
    if (!payload) {
        u32 zero = 0;
        struct mpitrace_payload *blank = blank_payload.lookup(&zero);
        if (!blank)
            return;
        payloads.insert(site, blank);
        payload = payloads.lookup(site);
        if (!payload)
            return;
    }
    u64 bucket = log2_of(2 * (message->sent + message->fetched) + 1);
    if (has_failed || (message->sent | message->fetched) >> 62 || bucket >= MPITRACE_SIZE_BUCKETS) {
        ADD(payload->unsized_calls, 1);
        return;
    }
    ADD(payload->sent_bytes, message->sent);
    ADD(payload->fetched_bytes, message->fetched);
    ADD(payload->histogram[bucket], 1);
}

static __always_inline struct scratch *this_scratch(void)
{
    _Static_assert(sizeof(struct scratch) <= sizeof(struct mpitrace_payload),
                   "blank_payload clears it");
    u64 id = bpf_get_current_pid_tgid();
    struct scratch *scratch = scratches.lookup(&id);
    if (scratch)
        return scratch;
    u32 zero = 0;
    struct scratch *blank = (struct scratch *)blank_payload.lookup(&zero);
    if (!blank)
        return NULL;
    scratches.insert(&id, blank);
    return scratches.lookup(&id);
}

static __always_inline struct message *pending(struct scratch *scratch, u64 depth)
{
    OPAQUE(depth);
    return &scratch->pending[depth & (MPITRACE_MAX_DEPTH - 1)];
}

#endif

/* A timed call's bytes are counted at its return. An untimed call has no return probe. */
static __always_inline void read_arguments(struct pt_regs *registers, u64 stack_pointer,
                                           struct mpitrace_site_key *site,
                                           struct mpitrace_probe *probe, u32 depth, u64 now)
{
#if MESSAGES
    struct mpitrace_signature_key key = {probe->slot, probe->function, probe->variant};
    struct mpitrace_signature *signature = signatures.lookup(&key);
    if (!signature || depth >= MPITRACE_MAX_DEPTH)
        return;
    struct scratch *scratch = this_scratch();
    if (!scratch)
        return;
    copy_argument_registers(scratch->arguments, registers);
    if (signature->has_stack_arguments &&
        !read_user_safely(&scratch->arguments[ARGUMENT_REGISTERS],
                          8 * (MPITRACE_MAX_ARGUMENTS - ARGUMENT_REGISTERS),
                          stack_pointer + STACK_ARGUMENTS_AT))
        return;

    struct message *message = pending(scratch, depth);
    u64 communicator = handle_at(scratch, signature, signature->comm);
    int dest = argument(scratch, signature->dest);
    *message = (struct message){
        .entered_at = now,
        .communicator = is_constant(signature, communicator, signature->world) ? 0 : communicator,
        .dest =
            signature->dest == MPITRACE_ABSENT || signature->shape == MPITRACE_FETCH ? -1 : dest,
    };
    if (dest >= 0) /* else MPI_PROC_NULL */
        measure(scratch, signature, message);
    if (!(probe->flags & MPITRACE_PROBE_TIMED))
        count_payload(site, message, false);
#endif
}

static __always_inline void count_arguments(struct mpitrace_site_key *site, u32 depth,
                                            u64 entered_at, int result)
{
#if MESSAGES
    u64 id = bpf_get_current_pid_tgid();
    struct scratch *scratch = scratches.lookup(&id);
    if (!scratch)
        return;
    struct message *message = pending(scratch, depth);
    if (message->entered_at == entered_at)
        count_payload(site, message, result != 0);
#endif
}

static __always_inline void forget_arguments(u64 thread_id)
{
#if MESSAGES
    scratches.delete(&thread_id);
#endif
}
