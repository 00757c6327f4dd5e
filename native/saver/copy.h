/* SPDX-License-Identifier: Apache-2.0 */
/* Copies of live tables, for a node's file. */
#ifndef MPITRACE_SAVER_COPY_H
#define MPITRACE_SAVER_COPY_H

#include "sections.h"

#include <stdbool.h>
#include <stdio.h>

/*
 * The table with no gaps, as a rank would save it, for the caller to free. It has every section,
 * whatever its kind and element size. NULL if the table is damaged.
 */
struct table_head *copy_table(int file);

/* Whether the table's rank is outside MPI, and has finalized all that it initialized. */
bool has_finalized(int file);

/* Appends the copy to a node's file. */
bool write_copy(const struct table_head *copy, bool is_running, FILE *stream);

#endif
