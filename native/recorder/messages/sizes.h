/* SPDX-License-Identifier: Apache-2.0 */
/* How many bytes a call that has succeeded moved. */
#ifndef MPITRACE_MESSAGES_SIZES_H
#define MPITRACE_MESSAGES_SIZES_H

#include "reader.h"

#pragma GCC visibility push(hidden)

#define UNKNOWN_SIZE UINT64_MAX

/* Unknown if either is UNKNOWN_SIZE. */
struct amount {
    uint64_t sent, fetched;
};

struct amount mpitrace_amount_of(const struct view *view);

static inline uint64_t add_sizes(uint64_t one, uint64_t other)
{
    return one == UNKNOWN_SIZE || other == UNKNOWN_SIZE ? UNKNOWN_SIZE : one + other;
}

#pragma GCC visibility pop
#endif
