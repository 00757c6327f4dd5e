/* SPDX-License-Identifier: Apache-2.0 */
/* A rank's dealings with the saver: the process that saves a launch's tables on this node. */
#ifndef MPITRACE_RECORDER_SAVING_H
#define MPITRACE_RECORDER_SAVING_H

#include "mpitrace_table.h"

#include <stdbool.h>

/*
 * Hands the table's file to the saver, and starts one if there is none. An empty `folder` stands
 * for the user's default. Leaves no descriptor open, and does not wait for the saver.
 */
void mpitrace_saver_join(const struct mpitrace_table *table, int file, char *folder);

bool mpitrace_has_saver(void);

/* Gives the sampler a moment to put the latest samples in the table. */
void mpitrace_saver_flush(void);

/* Gives the sampler time to read the stack of a failure. Safe in a signal handler. */
void mpitrace_saver_await_stack(void);

/* Gives the saver a moment to finish, since a scheduler may kill it once the ranks have gone. */
void mpitrace_saver_leave(const struct mpitrace_table *table, bool is_in_folder);

#endif
