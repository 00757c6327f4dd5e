/* SPDX-License-Identifier: Apache-2.0 */
/* What the flight recorder copies from one function's calls, worked out when its hook is made. */
#ifndef MPITRACE_FLIGHT_PLAN_H
#define MPITRACE_FLIGHT_PLAN_H

#include "mpitrace_flight.h"

#include <stdbool.h>

#pragma GCC visibility push(hidden)

#define MOST_ARGUMENTS 16

struct call;
struct hook;

/* What follows from a call's success, besides that a request that it gives is opened. */
enum outcome {
    OUTCOME_NOTHING,
    OUTCOME_CLOSE_ALL,
    OUTCOME_CLOSE_ONE,
    OUTCOME_CLOSE_SOME,
    OUTCOME_CANCEL,
    OUTCOME_START,
    OUTCOME_MATCH, /* a probe takes the message that it has found */
    OUTCOME_BEGIN_EPOCH,
    OUTCOME_END_EPOCH,
    OUTCOME_MAKE,
    OUTCOME_FREE,
    OUTCOME_NAME,
};

/* Each is an ARCH_ARGUMENT_WORD, or 0 if the call has no such argument. See flight.def. */
struct places {
    uint8_t object, freed, made, with;
    /* These are copied unconditionally, so a missing one is some harmless word and never 0. */
    uint8_t peer, tag, count, type, other;
    uint8_t source, recvtag; /* of a Sendrecv */
    uint8_t request, requests, length, flag, index, indices;
    uint8_t colour, order, numbers, ranges, name;
};

struct flight_plan {
    /* Returns true, for the trampoline. */
    bool (*enter)(struct call *call, const struct hook *hook);
    /* NULL if nothing follows from the call's return. */
    void (*leave)(const struct call *call, int32_t result);
    struct mpitrace_label label;
    struct places places;
    uint8_t outcome;
    uint8_t kind, made_kind; /* of objects */
    uint8_t unused_words;    /* of the stack arguments that a call may have */
    /* Whether the library's handles, and the handle of the call's object, have 64 bits. */
    bool is_wide, is_object_wide;
};

/* Unless MPITRACE_FLIGHT is 0, or MPITRACE_FUNCTIONS would leave gaps in every count. */
bool mpitrace_flight_is_on(void);

/* Whether a local call that is not counted makes, names or frees an object. */
bool mpitrace_flight_needs(const char *name);

/* Fills in the plan of a hook that has its function and its library. Not thread-safe. */
void mpitrace_plan_flight(struct hook *hook);

#pragma GCC visibility pop
#endif
