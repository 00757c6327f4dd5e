/* SPDX-License-Identifier: Apache-2.0 */
/* The storage of this process's table, as mpitrace_table.h describes it. Not thread-safe. */
#ifndef MPITRACE_RECORDER_TABLE_H
#define MPITRACE_RECORDER_TABLE_H

#include "mpitrace_table.h"

#include <stdbool.h>

#pragma GCC visibility push(hidden)

/* Positions in this recorder's directory. */
enum table_section {
#define SECTION(name, ...) name,
#include "sections.def"
#undef SECTION
    SECTION_COUNT
};

/* NULL until it is created. */
extern struct mpitrace_table *mpitrace_table;

/* Falls back on private memory when /dev/shm has no room. */
bool mpitrace_table_create(void);

static inline struct mpitrace_section *mpitrace_directory(struct mpitrace_table *table)
{
    return (struct mpitrace_section *)(table + 1);
}

static inline uint64_t mpitrace_count(enum table_section section)
{
    return mpitrace_directory(mpitrace_table)[section].count;
}

void *mpitrace_elements(enum table_section section);

/* Returns the element's copy in the table, or NULL if the section or /dev/shm is full. */
void *mpitrace_append(enum table_section section, const void *element);

/* Writes the table to the profile folder, if there is one and it has changed since last time. */
void mpitrace_table_save(void);

/* At exit: tells the saver, and removes the table from /dev/shm unless `run` will collect it. */
void mpitrace_table_retire(void);

/* For a forked child, whose mapping would keep the rank's lock alive. */
void mpitrace_table_unmap(void);

#pragma GCC visibility pop
#endif
