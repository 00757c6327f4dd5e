/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Reads a live table from outside its rank. A faulty job may have written anything over the table,
 * and a relinked program keeps the recorder of the release that linked it.
 */
#ifndef MPITRACE_SAVER_SECTIONS_H
#define MPITRACE_SAVER_SECTIONS_H

#include "mpitrace_table.h"

#include <stdbool.h>
#include <stddef.h>

enum section_kind {
#define SECTION(name, kind, ...) MPITRACE_SECTION_##name = (kind),
#include "sections.def"
#undef SECTION
};

/* What a table of the current version starts with. */
struct table_head {
    struct mpitrace_table header;
    struct mpitrace_section directory[MPITRACE_MAX_SECTIONS];
};

/* Gives a table of version 1 a directory. False if the table is damaged, or of a newer version. */
bool read_head(int file, struct table_head *head);

/* The table's size without its gaps, or 0 if the directory is damaged. */
size_t packed_size(const struct table_head *head);

/* An empty section if the table has none of this kind. */
struct mpitrace_section find_section(const struct table_head *head, uint32_t kind);

/* Reads `count` elements from the index `first` on, each cut off or padded to `size` bytes. */
bool read_elements(int file, struct mpitrace_section section, uint64_t first, uint64_t count,
                   void *elements, size_t size);

/* Whether an MPI function only tests for something, so that calling it is no progress. */
bool is_poll_name(const char *name);

#endif
