/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The records of `mpitrace trace`: one for each call, the ring in which a rank leaves them, and
 * the spool file in which they wait to be printed. Spool files last only as long as the command.
 * Python reads this file: keep to the style of mpitrace_record.h.
 */
#ifndef MPITRACE_TRACE_H
#define MPITRACE_TRACE_H

#include <stdint.h>

#define MPITRACE_TRACE_VERSION 1

/* A call's outcome, which says what `ended_at` is. */
#define MPITRACE_CALL_RETURNED 0
/* An exception or a cancellation ended it, so it has no result. */
#define MPITRACE_CALL_UNWOUND 1
/* It was still in flight at `ended_at`. If it returns after all, it gets a second record. */
#define MPITRACE_CALL_UNFINISHED 2
/* Only its entry was seen, and `ended_at` is `entered_at`. */
#define MPITRACE_CALL_UNTIMED 3
/* Unfinished, and older than the trace: `entered_at` is when it was first seen. */
#define MPITRACE_CALL_EARLIER 4
/* Unfinished, and a longjmp at `ended_at` has probably left it. */
#define MPITRACE_CALL_ABANDONED 5

struct mpitrace_trace_call {
    uint64_t entered_at;
    uint64_t ended_at;
    uint32_t tid; /* 0 if unknown */
    int32_t result;
    uint16_t site;
    uint16_t outcome;
    uint32_t turn; /* in the ring, the low bits of its position plus one; written last */
};

#define MPITRACE_RING_CALLS 0x80000

/* Any thread takes a position by advancing `head`. One other process advances `tail`. */
struct mpitrace_trace_ring {
    uint64_t head;
    uint64_t lost;
    uint64_t is_exiting;
    uint64_t rank_padding[13];
    uint64_t tail;
    uint64_t is_closed;    /* nothing more is wanted */
    uint64_t is_flushed;   /* the answer to is_exiting */
    uint64_t create_errno; /* why there is no spool file */
    uint64_t writer_padding[12];
    struct mpitrace_trace_call calls[MPITRACE_RING_CALLS];
};

#define MPITRACE_SPOOL_MAGIC 0x6c6f6f707369706d

#define MPITRACE_SPOOL_OPEN 0
/* All is written unless the rank's last destructors call MPI. */
#define MPITRACE_SPOOL_EXITING 1
#define MPITRACE_SPOOL_CLOSED 2

/* A spool leaves a twentieth of its disk to the job, or this much if that is less. */
#define MPITRACE_SPOOL_SPARE_BYTES 0x10000000

/* Starts a spool file, and is rewritten in place, which a full disk allows. Chunks follow. */
struct mpitrace_spool {
    uint64_t magic;
    uint32_t version;
    uint16_t state;
    uint16_t write_errno; /* why it was closed early */
};

/* What a chunk holds. Functions, modules and sites add to the earlier ones. */
#define MPITRACE_CHUNK_CALLS 1
#define MPITRACE_CHUNK_TABLE 2
#define MPITRACE_CHUNK_FUNCTIONS 3
#define MPITRACE_CHUNK_MODULES 4
#define MPITRACE_CHUNK_SITES 5
/* From a backend that has no table, in JSON: who the rank is, and its sites by name. */
#define MPITRACE_CHUNK_TRACK 6
#define MPITRACE_CHUNK_NAMED_SITES 7

#define MPITRACE_CHUNK_MAX_BYTES 0x80000

struct mpitrace_chunk {
    uint32_t kind;
    uint32_t bytes; /* that follow */
    /* One moment, later than the chunk's calls, on their clock and in Unix time. */
    uint64_t timestamp;
    uint64_t unix_ns;
    uint64_t lost; /* calls so far that found no room */
};

struct mpitrace_trace_site {
    uint64_t return_address;
    uint64_t function;
};

#endif
