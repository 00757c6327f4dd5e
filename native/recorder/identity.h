/* SPDX-License-Identifier: Apache-2.0 */
#ifndef MPITRACE_RECORDER_IDENTITY_H
#define MPITRACE_RECORDER_IDENTITY_H

#include "mpitrace_table.h"

#include <stdbool.h>

/* Fills in what a reader would ask of /proc, were it on this node while the rank lived. */
void mpitrace_describe_process(struct mpitrace_table *table);

/* Whether NAME=value is one of the variables that tell who a rank is. */
bool mpitrace_is_launcher_variable(const char *entry);

#endif
