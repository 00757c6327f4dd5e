/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The sections of a table that hold stacks. The rank leaves room for them, and its node's sampler
 * fills them. Elements refer to each other by number: 1 plus the index, or 0 for none.
 *
 * Python reads this file: keep to the style of mpitrace_record.h.
 */
#ifndef MPITRACE_PATHS_H
#define MPITRACE_PATHS_H

#include <stdint.h>

#define MPITRACE_MAX_PATH_NODES 32768
#define MPITRACE_MAX_PATH_TIMES 8192
#define MPITRACE_MAX_PYTHON_PLACES 2048
#define MPITRACE_MAX_THREAD_STACKS 256
#define MPITRACE_MAX_SAMPLINGS 1

/* What a node's `place` is: an address inside an instruction, or an index of a Python place. */
#define MPITRACE_NODE_NATIVE 0
#define MPITRACE_NODE_PYTHON 1
/* Stands for frames that are unknown or left out. */
#define MPITRACE_NODE_GAP 2

/* A frame in the tree of all stacks. A stack goes by the node of its innermost frame. */
struct mpitrace_path_node {
    uint64_t place;
    uint32_t caller; /* an earlier node */
    uint32_t kind;
};

struct mpitrace_python_place {
    uint64_t line;
    uint8_t function[120];
    uint8_t file[256];
};

/* The hook copied the stack as a call returned. These times add up to the sites' own. */
#define MPITRACE_TIME_RETURNED 0
/* The sampler read the stack during a call. Such stacks say more, but miss short calls. */
#define MPITRACE_TIME_IN_FLIGHT 1
/* Outside MPI: elapsed time, and time on a CPU from perf events. */
#define MPITRACE_TIME_ELAPSED 2
#define MPITRACE_TIME_ON_CPU 3
/* Outside MPI, where `ns` holds the main thread's page faults. */
#define MPITRACE_TIME_FAULTS 4

struct mpitrace_path_time {
    uint32_t kind;
    uint32_t function; /* in MPI, an index into the table's functions */
    uint32_t stack;
    uint32_t native_stack; /* in flight, the same before Python's frames were woven in */
    uint64_t ns;
};

/* The thread's registers could not be had, so its innermost frames may have returned. */
#define MPITRACE_STACK_FROM_MEMORY 1
/* It has a frame of the program's, unlike a thread of the MPI library. */
#define MPITRACE_STACK_PROGRAMS_OWN 2

/* The latest stack of a thread in a long call, or of any thread of a rank that stands still. */
struct mpitrace_thread_stack {
    uint32_t tid; /* 0 once the thread has ended */
    uint32_t stack;
    uint64_t flags;
    uint64_t seen_at;    /* a timestamp */
    uint64_t entered_at; /* of the call that it was in, or 0 */
};

#define MPITRACE_SAMPLING_NO_PERF 1
#define MPITRACE_SAMPLING_PYTHON_UNREAD 2

struct mpitrace_sampling {
    uint64_t flags;
    uint64_t until;     /* a timestamp */
    uint64_t waited_ns; /* by the main thread, for a CPU */
};

#endif
