/* SPDX-License-Identifier: Apache-2.0 */
/* Reads any call by its signature, asking the library and making records as it needs to. */
#ifndef MPITRACE_MESSAGES_ANY_CALL_H
#define MPITRACE_MESSAGES_ANY_CALL_H

#include "calls.h"

#pragma GCC visibility push(hidden)

/* Returns true, for the trampoline. */
bool mpitrace_read_entry(struct call *call);

void mpitrace_read_return(const struct call *call, int32_t result);

#pragma GCC visibility pop
#endif
