/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The sections of a table that tell how its rank ended.
 *
 * Python reads this file: keep to the style of mpitrace_record.h.
 */
#ifndef MPITRACE_ENDING_H
#define MPITRACE_ENDING_H

#include <stdint.h>

#define MPITRACE_MAX_FAILURES 16
#define MPITRACE_MAX_OUTCOMES 1

/* A failure's `number` is the signal, the exit status, or the code given to MPI_Abort. */
#define MPITRACE_FAILURE_SIGNAL 1
#define MPITRACE_FAILURE_EXIT 2
#define MPITRACE_FAILURE_ABORT 3
/* The MPI library has asked its launcher to end the job. There is no number. */
#define MPITRACE_FAILURE_LIBRARY_ABORT 4

/* The signal goes on to a handler of the program's, which may recover. */
#define MPITRACE_FAILURE_HANDLED 1
#define MPITRACE_FAILURE_STACK_OVERFLOW 2
#define MPITRACE_FAILURE_FROM_ITSELF 4
#define MPITRACE_FAILURE_FROM_PARENT 8

/* A step towards the end of a rank. The rank appends it, and waits for the sampler to add to it. */
struct mpitrace_failure {
    uint32_t kind;
    uint32_t flags;
    int32_t number;
    int32_t signal_code;
    uint64_t address; /* of a fault */
    uint64_t unix_ns;
    uint32_t tid;
    uint32_t in_handler_of; /* SIGTERM or SIGINT, or 0 */
    uint64_t pc;
    uint64_t registers[32]; /* by their DWARF numbers */
    uint64_t thrown_object; /* with the next, the thread's latest C++ exception */
    uint64_t thrown_type;
    /* From here on, the sampler's. */
    uint64_t stack;
    uint8_t type[120]; /* mangled */
    uint8_t text[256];
};

#define MPITRACE_OUTCOME_WATCHED 1
#define MPITRACE_OUTCOME_HAS_STATUS 2
#define MPITRACE_OUTCOME_OUT_OF_MEMORY 4
#define MPITRACE_OUTCOME_NOT_OUT_OF_MEMORY 8
/* When it died, the node's other ranks were dying too, or some of them were not. */
#define MPITRACE_OUTCOME_WITH_OTHERS 16
#define MPITRACE_OUTCOME_ALONE 32

/* What the node's saver has seen of a rank. */
struct mpitrace_outcome {
    uint64_t mutex[8]; /* robust, and held by the rank, so that its death wakes the saver */
    uint64_t resident_bytes;
    uint64_t stop_unix_ns; /* when the whole job was told to end */
    uint32_t flags;
    uint32_t wait_status;
    uint64_t ended_unix_ns; /* written last */
};

#endif
