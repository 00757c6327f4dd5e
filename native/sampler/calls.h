/* SPDX-License-Identifier: Apache-2.0 */
/* The stacks of MPI calls, from their site outwards. They need no registers but the hook's. */
#ifndef MPITRACE_SAMPLER_CALLS_H
#define MPITRACE_SAMPLER_CALLS_H

#include "rank.h"

/* Unwinds the copies that the rank's hook has left. */
void calls_collect(struct rank *rank);

/* Whether the hook's copies cannot tell the whole path, so that calls in flight must be read. */
bool calls_need_reading(struct rank *rank);

/*
 * Reads the stack of the thread's call in flight into its `call_stack`, and counts `ns` for it.
 * False if the call returned meanwhile.
 */
bool calls_read_in_flight(struct rank *rank, struct thread *thread, int64_t ns);

#endif
