/* SPDX-License-Identifier: Apache-2.0 */
/* Copies the stack of a few calls for the sampler, as mpitrace_samples.h describes. */
#ifndef MPITRACE_RECORDER_SAMPLES_H
#define MPITRACE_RECORDER_SAMPLES_H

#include "mpitrace_record.h"
#include "mpitrace_samples.h"

#include <stdbool.h>

#pragma GCC visibility push(hidden)

/* False if MPITRACE_PATHS is 0. */
bool mpitrace_wants_paths(void);

/* Returns a descriptor for the sampler, which the caller closes, or -1. */
int mpitrace_samples_create(void);

bool mpitrace_has_samples(void);

/* At the shortest period. Subtracting 1 makes it true of a site's first call. */
static inline bool mpitrace_may_be_sampled(uint64_t total_ns_before, uint64_t ns)
{
    return ((total_ns_before - 1) ^ (total_ns_before - 1 + ns)) >> MPITRACE_PERIOD_BITS;
}

struct returning_call {
    const struct mpitrace_site *site;
    uint64_t total_ns_before;
    uint64_t ns;
    uint64_t stack_pointer;
    uint32_t tid;
};

/* Takes a struct returning_call. It waits for nothing, and keeps errno. */
void mpitrace_sample_call(void *returning_call);

#pragma GCC visibility pop
#endif
