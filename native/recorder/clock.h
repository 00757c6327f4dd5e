/* SPDX-License-Identifier: Apache-2.0 */
/* Timestamps: the processor's counter where the kernel trusts it, else CLOCK_MONOTONIC. */
#ifndef MPITRACE_RECORDER_CLOCK_H
#define MPITRACE_RECORDER_CLOCK_H

#include "mpitrace_table.h"

#include <stdbool.h>

#pragma GCC visibility push(hidden)

extern struct mpitrace_clock {
    bool is_counter;
    uint64_t tick_ns_q32;
    /* With the counter: what a reading takes, and a word that changes every 1 to 10 ms, or NULL. */
    uint64_t read_ns;
    const volatile uint64_t *kernel_tick;
} mpitrace_clock;

/* Chooses the clock and measures its rate, which takes half a millisecond. */
void mpitrace_clock_init(void);

/* Measures the picoseconds that a timestamp takes. */
uint64_t mpitrace_clock_read_ps(void);

/* Stores CLOCK_MONOTONIC nanoseconds in a uint64_t. */
void mpitrace_read_monotonic(void *nanoseconds);

struct mpitrace_table_moment mpitrace_moment(void);

#pragma GCC visibility pop
#endif
