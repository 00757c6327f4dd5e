/* SPDX-License-Identifier: Apache-2.0 */
/* Copies of live tables. A faulty job may have written anything over its table. */
#ifndef MPITRACE_SAVER_COPY_H
#define MPITRACE_SAVER_COPY_H

#include "mpitrace_table.h"

#include <stdbool.h>
#include <stdio.h>

/* The table with no gaps, as a rank would save it, for the caller to free. NULL if damaged. */
struct mpitrace_table *copy_table(int file);

/* Whether the rank is outside MPI, and has finalized all that it initialized. */
bool has_finalized(const struct mpitrace_table *copy);

/* Appends the copy to a node's file. */
bool write_copy(const struct mpitrace_table *copy, bool is_running, FILE *stream);

#endif
