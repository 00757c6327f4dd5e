/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Samples the time outside MPI, and never stops a thread for it.
 *
 * Perf events see a thread that runs. At each tick, /proc shows one that sleeps, and its memory
 * may show one that runs where perf events are refused. The rest of the time stays unknown.
 */
#ifndef MPITRACE_SAMPLER_OUTSIDE_H
#define MPITRACE_SAMPLER_OUTSIDE_H

#include "rank.h"

/* Takes the perf samples that wait. */
void outside_collect(struct rank *rank);

/* `ns` is the time that the tick stands for. Returns whether ticks are this thread's only samples.
 */
bool outside_tick(struct rank *rank, struct thread *thread, int64_t ns);

/* Opens or closes each thread's perf event as it is needed. Returns how many threads are sampled.
 */
size_t outside_fit_clocks(struct rank *rank);

#endif
