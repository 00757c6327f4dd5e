/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The memory in which a rank leaves copies of its stack for its node's sampler to unwind.
 *
 * A call is sampled if it takes its site's total time past a multiple of the period, and if it is
 * the site's first. So each site's samples are spread evenly over its time, however short its
 * calls.
 */
#ifndef MPITRACE_SAMPLES_H
#define MPITRACE_SAMPLES_H

#include <stdint.h>

/* The shortest period is 2^21 ns, or 2 ms. */
#define MPITRACE_PERIOD_BITS 21
#define MPITRACE_MOST_SLOWDOWN 8
#define MPITRACE_MAX_SAMPLED_STACK 0x10000
/* In `used`, while a thread appends a sample. Others then drop theirs. */
#define MPITRACE_SAMPLES_BUSY 1

/* Followed by the stack, from the trampoline's frame record up. */
struct mpitrace_sample {
    uint64_t ns; /* that it stands for */
    uint64_t stack_address;
    uint32_t stack_bytes; /* a multiple of 8 */
    uint32_t function;
    uint64_t tid;
};

struct mpitrace_samples {
    /* The sampler sets it back to 0 once it has read that far, so few pages are ever touched. */
    uint64_t used;
    uint64_t slowdown; /* how often the sampler has doubled the period */
    unsigned char bytes[0x100000];
};

/* Where the trampoline keeps its caller's frame pointer, and above that the return address. */
static inline uint64_t mpitrace_frame_record(uint64_t stack_pointer_at_entry)
{
#ifdef __x86_64__
    return stack_pointer_at_entry - 8;
#else
    return stack_pointer_at_entry - 16;
#endif
}

#endif
