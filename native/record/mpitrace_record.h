/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The records that the BPF programs and the native hooks both fill.
 *
 * Python reads its layouts from this file, so keep to integer #defines and to structures of
 * fixed-width integers, such structures and arrays of them, one member a line, with no padding.
 *
 * Durations are nanoseconds. Timestamps are in the writer's own clock, which the backend converts:
 * CLOCK_MONOTONIC nanoseconds for BPF.
 */
#ifndef MPITRACE_RECORD_H
#define MPITRACE_RECORD_H

#include <stdint.h>

/* Bucket b holds durations from 2^b up to 2^(b+1) ns; the first and the last are open-ended. */
#define MPITRACE_BUCKETS 40

/* Calls that one thread can have in flight: callbacks and the library's own calls nest. */
#define MPITRACE_MAX_DEPTH 4

/* Set on a site that was first reached while another call was in flight on the same thread. */
#define MPITRACE_SITE_NESTED 1
/* Set on a hot poll whose calls the recorder times only in part. Its histogram lags its count. */
#define MPITRACE_SITE_ESTIMATED 2
/* Set on a site whose calls began while MPI_Pcontrol had paused the profile. */
#define MPITRACE_SITE_PAUSED 4
/* Set on the calls that another tool makes for itself. If they are nested, only `calls` is kept. */
#define MPITRACE_SITE_TOOL 8
/* The same, in the `function` of a payload, and in the `function` or `rank` of a BPF map's key. */
#define MPITRACE_PAUSED 0x80000000

/* As in mpiP, level 0 of MPI_Pcontrol pauses, and any other resumes but 2, 3 and 4. */
#define MPITRACE_SWITCHES(level, is_paused)                                                        \
    ((is_paused) ? (level) == 1 || (uint32_t)(level) > 4 : !(level))

/* Totals of the calls to one function from one place. A reader adds up sites that are alike. */
struct mpitrace_site {
    uint64_t return_address; /* 0 for calls whose place did not fit in the table */
    uint32_t function;       /* index into the backend's list of names */
    uint32_t flags;
    uint64_t calls;     /* counted at entry */
    uint64_t last_seen; /* timestamp of the latest entry or return */
    uint64_t total_ns;  /* from here on: only calls whose return was seen */
    uint64_t min_ns;
    uint64_t max_ns;
    uint64_t errors; /* results other than 0, whatever the function means by them */
    uint64_t histogram[MPITRACE_BUCKETS];
};

/* Bucket b holds sizes from 2^(b-1) up to 2^b bytes, and bucket 0 calls that moved nothing. */
#define MPITRACE_SIZE_BUCKETS 51

/* With --messages, what the calls of one site moved. */
struct mpitrace_payload {
    uint64_t return_address;
    uint64_t function;
    uint64_t sent_bytes;
    uint64_t fetched_bytes;
    uint64_t unsized_calls;
    uint64_t histogram[MPITRACE_SIZE_BUCKETS];
};

/* With --messages, what was sent to one rank. A reader adds up records that are alike. */
struct mpitrace_peer {
    uint64_t communicator; /* the handle that `rank` belongs to, or 0 for a world rank */
    uint64_t rank;
    uint64_t messages;
    uint64_t sent_bytes;
    uint64_t unsized_messages;
};

/* A timed call in flight. */
struct mpitrace_frame {
    uint64_t stack_pointer; /* at entry */
    uint64_t return_address;
    uint64_t entered_at;
    uint32_t function;
    uint32_t flags; /* the writer's own */
};

struct mpitrace_thread {
    uint32_t tid;
    uint32_t depth;  /* frames in use, outermost first */
    uint64_t mpi_ns; /* in outermost calls that have returned, other than Init and Finalize */
    struct mpitrace_frame frames[MPITRACE_MAX_DEPTH];
};

#endif
