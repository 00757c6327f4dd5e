/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The sections of a table that tell a rank's phases apart: its pauses, and its totals over time.
 *
 * MPI_Pcontrol stops no recording. Calls that begin in a pause get sites and payloads of their own,
 * so that a reader can leave them out.
 *
 * Python reads this file: keep to the style of mpitrace_record.h.
 */
#ifndef MPITRACE_PHASES_H
#define MPITRACE_PHASES_H

#include <stdint.h>

#define MPITRACE_MAX_PAUSE_RECORDS 1
#define MPITRACE_RECENT_SWITCHES 500
#define MPITRACE_MAX_CHECKPOINTS 60

/*
 * A member named `other_` is the part of a total that belongs to the state, paused or resumed, that
 * the rank is not in. Each switch takes it from the total. OTHER_PEERS does the same for PEERS.
 */
struct mpitrace_pauses {
    uint64_t switches;    /* odd while it is paused */
    uint64_t switched_at; /* a timestamp */
    uint64_t paused_ns;   /* in pauses that have ended */
    uint64_t other_mpi_ns;
    uint64_t other_unplaced_messages;
    uint64_t recent[MPITRACE_RECENT_SWITCHES]; /* a ring of CLOCK_MONOTONIC times, for samples */
};

/* Running totals between Init and Finalize, which the sampler notes. */
struct mpitrace_checkpoint {
    uint64_t at;     /* a timestamp */
    uint64_t mpi_ns; /* of the busiest thread, with its call in flight */
    uint64_t paused_ns;
    uint64_t paused_mpi_ns;
};

#endif
