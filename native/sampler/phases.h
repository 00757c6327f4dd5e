/* SPDX-License-Identifier: Apache-2.0 */
/* Follows a rank's pauses, and notes its totals over time. */
#ifndef MPITRACE_SAMPLER_PHASES_H
#define MPITRACE_SAMPLER_PHASES_H

#include "rank.h"

/* Whether the rank was paused at this recent CLOCK_MONOTONIC time, or may have been. */
bool phases_was_paused(const struct rank *rank, int64_t at);

/* Adds a checkpoint if one is due. Whenever the history is full, its resolution is halved. */
void phases_note_totals(struct rank *rank);

#endif
