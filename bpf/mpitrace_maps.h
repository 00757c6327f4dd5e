/* SPDX-License-Identifier: Apache-2.0 */
/* What the BPF programs share with Python. The rules of mpitrace_record.h apply. */
#ifndef MPITRACE_MAPS_H
#define MPITRACE_MAPS_H

#include "mpitrace_record.h"

#define MPITRACE_PROBE_TIMED 1          /* its return is probed too */
#define MPITRACE_PROBE_LIFECYCLE 2      /* Init or Finalize, which are not MPI time */
#define MPITRACE_PROBE_FORWARDS 4       /* may jump to a function of another name */
#define MPITRACE_PROBE_SINGLE_STEPPED 8 /* costs about ten times as much */
#define MPITRACE_PROBE_PEEK 16          /* only tells how hot an unprobed function is */
#define MPITRACE_PROBE_INNER 32         /* past the first instruction */
#define MPITRACE_PROBE_PCONTROL 64      /* its first argument pauses or resumes the profile */

/* Past this, a rank's calls from new places are added up without their place. */
#define MPITRACE_SITES_PER_RANK 1024

/* Which probe fired. It fits the 64-bit cookie of a link. */
struct mpitrace_probe {
    uint16_t slot; /* the rank */
    uint16_t function;
    uint8_t generation;  /* of the link: while one replaces another, both fire */
    uint8_t stack_words; /* that the function has pushed by then */
    uint8_t variant;     /* tells apart the addresses that share one name */
    uint8_t flags;
};

#define MPITRACE_EXIT_ALWAYS 1        /* else only if `condition` holds */
#define MPITRACE_EXIT_FROM_REGISTER 2 /* the result is `result_register` plus `result_number` */
#define MPITRACE_EXIT_FROM_MEMORY 4   /* the result is stored at that sum */
#define MPITRACE_EXIT_SINGLE_STEPPED 8

/* A probe shortly before an x86-64 function's `ret`. It fits a cookie too. */
struct mpitrace_exit {
    int16_t frame_words; /* from `frame_register` up to the return address */
    int16_t result_number;
    uint8_t frame_register;
    uint8_t result_register;
    uint8_t condition; /* as a conditional jump encodes it */
    uint8_t flags;
};

/* In a program's code, where each copy gets its own number as it is loaded. */
#define MPITRACE_BLANK_TAG 0x6d706974

/* Names a probe where there are no cookies. Address 0 gives any one probe of the same rank. */
struct mpitrace_address_key {
    uint64_t address;
    uint32_t process; /* 0 unless ranks share events */
    uint32_t tag;     /* of the program, which tells overlapping links apart */
};

struct mpitrace_site_key {
    uint64_t return_address;
    uint32_t slot;
    uint32_t function;
};

struct mpitrace_function_key {
    uint32_t slot;
    uint32_t function;
};

struct mpitrace_rank_totals {
    uint64_t first_hit_at;
    uint64_t entries; /* from here on: probe hits, from which their cost is worked out */
    uint64_t single_steps;
    uint64_t timed_calls;
    uint64_t uretprobes;
    uint64_t exit_hits;
    uint64_t exit_single_steps;
    uint64_t sites;
    uint64_t dropped;          /* calls that found a map full */
    uint64_t ended_threads_ns; /* the MPI time of the busiest thread that has gone */
    uint64_t switches;         /* from here on: as in mpitrace_phases.h */
    uint64_t switched_at;
    uint64_t paused_ns;
};

struct mpitrace_thread_state {
    struct mpitrace_thread record;
    struct mpitrace_probe last_hit;
    uint64_t last_stack_pointer; /* 0 unless the last hit was counted */
    uint64_t last_return_address;
    uint64_t slot;
    uint64_t ended_at; /* set if it went with a call in flight, which a dead rank's report shows */
};

/* The shapes of arguments.def that BPF can size. */
#define MPITRACE_ONCE 0
#define MPITRACE_TO_ROOT 1
#define MPITRACE_FROM_ROOT 2
#define MPITRACE_SCATTER 3
#define MPITRACE_TO_EACH 4
#define MPITRACE_TO_OWN_GROUP 5
#define MPITRACE_FETCH 6
#define MPITRACE_EXCHANGE 7

#define MPITRACE_MPICH 0
#define MPITRACE_OPEN_MPI 1
#define MPITRACE_STANDARD_ABI 2

#define MPITRACE_MAX_ARGUMENTS 12
/* The position of an argument that a call does not have, which reads as 0. */
#define MPITRACE_ABSENT 15

struct mpitrace_amount_places {
    uint8_t count;
    uint8_t counts;
    uint8_t type;
};

struct mpitrace_signature_key {
    uint16_t slot;
    uint16_t function;
    uint32_t variant;
};

/* For --messages: the positions of one probe's arguments, and what its library's handles mean. */
struct mpitrace_signature {
    uint64_t handle_mask;
    uint64_t world; /* for Open MPI, this and the next are where the handle is kept */
    uint64_t no_op;
    int32_t world_rank;
    uint32_t world_size; /* 0 if unknown */
    struct mpitrace_amount_places sent;
    struct mpitrace_amount_places received;
    uint8_t buffer;
    uint8_t dest;
    uint8_t root;
    uint8_t op;
    uint8_t comm; /* or a window */
    uint8_t shape;
    uint8_t has_large_counts;
    uint8_t has_stack_arguments;
    uint8_t family;
    uint8_t type_size_at;
};

/* By site, since only Python knows which calls were the library's own. */
struct mpitrace_peer_key {
    uint64_t return_address;
    uint64_t communicator;
    uint32_t slot;
    uint32_t rank;
};

/* One call, for `mpitrace trace`. */
struct mpitrace_probed_call {
    uint64_t entered_at;
    uint64_t ended_at;
    uint64_t return_address;
    uint16_t slot;
    uint16_t function;
    uint32_t tid;
    int32_t result;
    uint16_t outcome; /* as in mpitrace_trace.h */
    uint16_t depth;
};

#endif
