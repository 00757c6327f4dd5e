/* SPDX-License-Identifier: Apache-2.0 */
#ifndef MPITRACE_RECORDER_IDENTITY_H
#define MPITRACE_RECORDER_IDENTITY_H

#include "mpitrace_table.h"

#include <stdbool.h>

/*
 * Records who the process is, since a reader on another node, or a later one, has no /proc for it.
 */
void mpitrace_describe_process(struct mpitrace_table *table);

/* Adds the command line, and the variables that matter for speed, to the table. */
void mpitrace_describe_invocation(void);

/* Whether NAME=value is one of the variables that tell who a rank is. */
bool mpitrace_is_launcher_variable(const char *entry);

#endif
