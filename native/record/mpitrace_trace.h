/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The records of `mpitrace trace`: one for each call, the ring in which a rank leaves them, and
 * the spool in which they wait to be printed. A spool lasts only as long as the command.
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
/* Only its entry was seen, and `ended_at` is `entered_at`. */
#define MPITRACE_CALL_UNTIMED 2
/* A longjmp had probably left it by `ended_at`. If it returns after all, it gets a new record. */
#define MPITRACE_CALL_ABANDONED 3

struct mpitrace_trace_call {
    uint64_t entered_at;
    uint64_t ended_at;
    uint32_t tid;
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
    uint64_t is_closed;   /* nothing more is wanted */
    uint64_t is_flushed;  /* the answer to is_exiting */
    uint64_t write_errno; /* why the spool is missing or stops early */
    uint64_t writer_padding[12];
    struct mpitrace_trace_call calls[MPITRACE_RING_CALLS];
};

/*
 * A rank's spool is the files ID.0.spool, ID.1.spool and so on, each a run of chunks, and at last
 * the empty file ID.done. The reader removes each that it has read. It ends all spools by
 * creating the file `stop`.
 */
#define MPITRACE_SEGMENT_BYTES 0x1000000
/* With this many unread, calls are lost. */
#define MPITRACE_MAX_SEGMENTS 64
/* So they are to leave a twentieth of the disk to the job, or this much if that is less. */
#define MPITRACE_SPOOL_SPARE_BYTES 0x10000000

/* What a chunk holds. The table's header is first. Functions, modules and sites add to others. */
#define MPITRACE_CHUNK_TABLE 1
#define MPITRACE_CHUNK_FUNCTIONS 2
#define MPITRACE_CHUNK_MODULES 3
#define MPITRACE_CHUNK_SITES 4
#define MPITRACE_CHUNK_CALLS 5
/* All the calls in flight. It comes a few times a second, and so also shows that the rank lives. */
#define MPITRACE_CHUNK_IN_FLIGHT 6
/* Nothing, and nothing is missing if no more follows. */
#define MPITRACE_CHUNK_WHOLE 7

#define MPITRACE_CHUNK_MAX_BYTES 0x20000

struct mpitrace_chunk {
    uint16_t version;
    uint16_t kind;
    uint32_t bytes; /* that follow */
    /* One moment, later than the chunk's calls, on their clock and in Unix time. */
    uint64_t timestamp;
    uint64_t unix_ns;
    uint64_t until; /* the calls that ended before this timestamp have all been written */
    uint64_t lost;  /* calls so far that found no room */
    uint64_t table_flags;
};

struct mpitrace_trace_site {
    uint64_t return_address;
    uint64_t function;
};

struct mpitrace_trace_frame {
    uint64_t entered_at;
    uint64_t return_address;
    uint32_t function;
    uint32_t tid;
};

#endif
