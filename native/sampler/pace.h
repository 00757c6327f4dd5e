/* SPDX-License-Identifier: Apache-2.0 */
/*
 * How often to sample. On a full node the sampler's CPU time is taken from some rank, and the
 * others wait for that one. So all periods are doubled as often as it takes to keep within one
 * budget.
 */
#ifndef MPITRACE_SAMPLER_PACE_H
#define MPITRACE_SAMPLER_PACE_H

#include <stddef.h>
#include <stdint.h>

/* The share of one core, as a divisor, for samples and again for the stacks of a standstill. */
enum { PACE_BUDGET = 250 };

/* How often the periods have been doubled. */
extern unsigned pace_slowdown;

/* `threads` is how many are being sampled. */
void pace_update(size_t threads);

/* CPU time that a slower pace would not have saved. */
void pace_excuse(int64_t ns);

/* `shortest` at this pace, give or take half, so as to keep step with nothing in the job. */
int64_t pace_interval(int64_t shortest);

#endif
