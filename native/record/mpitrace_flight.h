/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The flight recorder's sections of the table. They hold argument words as the program gave them,
 * and the reader gives those their meaning. Unlike other elements, these are written over.
 *
 * Python reads this file: keep to the style of mpitrace_record.h.
 */
#ifndef MPITRACE_FLIGHT_H
#define MPITRACE_FLIGHT_H

#include <stdint.h>

#define MPITRACE_RECENT_CALLS 128
#define MPITRACE_RECENT_POLLS 16
#define MPITRACE_MAX_AWAITED 512
#define MPITRACE_MAX_REQUESTS 32768
#define MPITRACE_MAX_CHANNELS 16384
#define MPITRACE_MAX_OBJECTS 2048
#define MPITRACE_MAX_TURNS 128
#define MPITRACE_MAX_RUNS 32
#define MPITRACE_MAX_SYMBOLS 1024
#define MPITRACE_MAX_DURATIONS 512

/* Flags of the table: something found no room, or its fate was not seen. */
#define MPITRACE_TABLE_LOST_REQUESTS 0x10000
#define MPITRACE_TABLE_LOST_CHANNELS 0x20000

/* What a call does. */
#define MPITRACE_ACTION_OTHER 0
#define MPITRACE_ACTION_SEND 1
#define MPITRACE_ACTION_RECEIVE 2
/* `other` is the receive's envelope. */
#define MPITRACE_ACTION_SENDRECV 3
#define MPITRACE_ACTION_PROBE 4
/* `other` is the operator, a buffer that may be MPI_IN_PLACE, or a fence's assertion. */
#define MPITRACE_ACTION_COLLECTIVE 5
/* Waits for or tests `count` requests. `other` is the first, and the log has several. */
#define MPITRACE_ACTION_AWAIT 6
/* Takes, uses or gives up a lock. `other` is the type of a new one. */
#define MPITRACE_ACTION_LOCK 7
/* Begins or ends an epoch of Win_start, or of Win_post. `other` is the id of a new one's group. */
#define MPITRACE_ACTION_ACCESS 8
#define MPITRACE_ACTION_EXPOSE 9

/* Which members of an operation have a meaning, and what else is true of the call. */
#define MPITRACE_HAS_PEER 1
#define MPITRACE_HAS_TAG 2
#define MPITRACE_HAS_ROOT 4
#define MPITRACE_HAS_SIZE 8
#define MPITRACE_HAS_LARGE_COUNT 16
#define MPITRACE_HAS_OPERATOR 32
#define MPITRACE_IS_PERSISTENT 64
#define MPITRACE_IS_POLL 128

struct mpitrace_label {
    uint16_t function;
    uint8_t action;
    uint8_t traits;
};

/* One call. A word that holds an int, or a handle of 32 bits, may have anything in its high half.
 */
struct mpitrace_operation {
    uint64_t at;
    uint64_t return_address;
    struct mpitrace_label label;
    uint32_t object;   /* the id of its communicator, window or file, or 0 */
    uint64_t envelope; /* the peer in the low half, and the tag or the root in the high one */
    uint64_t count;
    uint64_t type;
    uint64_t other;
    uint64_t sequence; /* of a collective: how many the object had before */
};

/* The last calls of the thread with the same index. Polls have a ring of their own. */
struct mpitrace_log {
    uint64_t calls; /* so far; the next goes at this index, modulo the ring's size */
    uint64_t polls;
    uint64_t awaited_at; /* tells which call `awaited` is from */
    uint64_t awaited_count;
    uint64_t padding[4];
    struct mpitrace_operation recent_calls[MPITRACE_RECENT_CALLS];
    struct mpitrace_operation recent_polls[MPITRACE_RECENT_POLLS];
    uint64_t awaited[MPITRACE_MAX_AWAITED];
};

/* The latest use of a request's handle, or a lock or an epoch. Open if it closed before it began.
 */
struct mpitrace_request_record {
    struct mpitrace_operation operation;
    uint64_t handle; /* 0 for a lock or an epoch */
    uint64_t begun_at;
    uint64_t closed_at;
    uint64_t cancelled_at;
};

/* The channel has the calls whose tags, or roots, were too many to keep apart. */
#define MPITRACE_CHANNEL_FOLDED 1
#define MPITRACE_CHANNEL_INEXACT 2

/* One thread's calls from one place with one object, peer, tag or root, and operator. */
struct mpitrace_channel {
    struct mpitrace_operation first;
    uint64_t calls;
    uint64_t last_at;
    uint64_t tag_sum; /* if folded */
    uint32_t flags;
    uint32_t successor; /* of a collective: the channel that last came next. They count from 1. */
};

#define MPITRACE_OBJECT_COMMUNICATOR 0
#define MPITRACE_OBJECT_WINDOW 1
#define MPITRACE_OBJECT_FILE 2
#define MPITRACE_OBJECT_GROUP 3

/* A turn is a collective's sequence number times this, plus its channel. */
#define MPITRACE_TURN_SEQUENCE 0x10000

struct mpitrace_run {
    int32_t first;
    uint32_t count;
    int32_t step;
};

/* A communicator, window, file or group. It stays for a while after it is freed. */
struct mpitrace_object {
    uint64_t collectives;
    uint32_t latest;   /* the channel of the latest collective */
    uint32_t expected; /* and that one's successor */
    uint32_t id;       /* never used again; 0 while the rest is being written */
    uint16_t kind;
    uint16_t is_freed;
    uint64_t handle;

    /* The call that made it, if `made_at` is not 0. */
    uint64_t made_at;
    uint64_t return_address;
    uint32_t function;
    uint32_t parent; /* ids */
    uint32_t group;
    uint32_t ordinal; /* among those that all the parent's ranks made; else all ones */
    int32_t colour;
    int32_t order;
    uint32_t children;
    uint32_t forgotten; /* the lowest ordinal of a child whose record was used again, plus one */
    uint32_t padding;
    uint32_t run_count; /* more than there is room for, if the array is not known */
    struct mpitrace_run runs[MPITRACE_MAX_RUNS];
    uint8_t name[128];

    /* The collectives that were not the expected ones. In a regular loop there are none. */
    uint64_t turn_count;
    uint64_t turns_cover; /* the sequence number of the first that found no room, or 0 */
    uint64_t turns[MPITRACE_MAX_TURNS];
};

/* A collective's draw is (sequence + 1) times this, modulo 2^64, as a fraction of 2^64. */
#define MPITRACE_DRAW_MULTIPLIER 0x9e3779b97f4a7c15

/* One of the synchronising collectives whose duration, over their draw, is highest. */
struct mpitrace_duration {
    uint64_t sequence;
    uint64_t ticks;
    uint64_t return_address;
    uint32_t object;
    uint32_t function;
};

/* The handle of MPI_COMM_WORLD, by that name, and Open MPI's symbols of predefined.def. */
struct mpitrace_symbol {
    uint64_t value;
    uint8_t name[32];
};

#endif
