/* SPDX-License-Identifier: Apache-2.0 */
/* Keeps the stack of every thread of a rank that completes no call other than polls. */
#ifndef MPITRACE_SAMPLER_STANDSTILL_H
#define MPITRACE_SAMPLER_STANDSTILL_H

#include "rank.h"

#define STANDSTILL_CHECK_INTERVAL (250 * MILLISECOND)

/* Notes whether the rank has made progress, and keeps the stacks of its long calls. */
void standstill_check(struct rank *rank);

/* Looks at all threads, if the rank stands still and that is due. */
void standstill_look(struct rank *rank);

/* Takes the perf samples that a look has asked for. */
void standstill_collect(struct rank *rank);

/* A thread that polls is rarely found in a call, but its hook's samples show where it loops. */
void standstill_note_poll(struct rank *rank, struct thread *thread, uint32_t stack);

#endif
