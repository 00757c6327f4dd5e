/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The read-only look at a call's arguments, for --messages.
 *
 * No call with a signature takes or returns a floating-point value, so this code is free to use
 * vector registers, unlike the rest of a call's path.
 */
#ifndef MPITRACE_MESSAGES_MESSAGES_H
#define MPITRACE_MESSAGES_MESSAGES_H

#include "calls.h"
#include "sites.h"

#pragma GCC visibility push(hidden)

/* While we put a question of our own to the library. */
extern THREAD_LOCAL bool mpitrace_is_asking;

/* Returns true, for the trampoline. */
bool mpitrace_messages_enter(struct call *call);

void mpitrace_messages_leave(const struct call *call, int32_t result);

/* For a call that is not recorded, and may yet free a handle. */
void mpitrace_messages_pass(struct call *call, const struct hook *hook);

#pragma GCC visibility pop
#endif
