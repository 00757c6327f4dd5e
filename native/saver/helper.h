/* SPDX-License-Identifier: Apache-2.0 */
/* What the processes that a rank starts have in common: the saver and the trace writer. */
#ifndef MPITRACE_HELPER_H
#define MPITRACE_HELPER_H

#include "mpitrace_table.h"

#include <sys/types.h>
#include <time.h>

/*
 * Closes the rank's descriptors, since a launcher waits for them to close before it sees its end.
 */
void close_all_but(int first, int second);

/* Drops the rank's CPU binding, so that the helper takes no time from the rank's core. */
void use_any_core(void);

/* Reads the start of /proc/PID/NAME as a string, which is empty on failure. */
void read_process_file(pid_t pid, const char *name, char *text, size_t room);

/* In nanoseconds. */
uint64_t read_clock(clockid_t clock);

/* Now, on the clock that the table's rank reads. */
uint64_t table_timestamp(const struct mpitrace_table *table);

#endif
