/* SPDX-License-Identifier: Apache-2.0 */
/* What the processes that a rank starts have in common: the saver and the trace writer. */
#ifndef MPITRACE_HELPER_H
#define MPITRACE_HELPER_H

#include "mpitrace_table.h"

#include <time.h>

/* A launcher learns of a rank's end when its descriptors close. */
void close_all_but(int first, int second);

/* The rank may be bound to a core, and would pay for all that is done on it. */
void use_any_core(void);

/* In nanoseconds. */
uint64_t read_clock(clockid_t clock);

/* Now, on the clock that the table's rank reads. */
uint64_t table_timestamp(const struct mpitrace_table *table);

#endif
