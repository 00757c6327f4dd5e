/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Notices when all of the saver's ranks stand still. It then has them inspected, since a job that
 * is killed leaves no time for that, and gives `mpitrace run --hang-timeout` its news.
 */
#ifndef MPITRACE_SAVER_HANG_WATCH_H
#define MPITRACE_SAVER_HANG_WATCH_H

#include "node_file.h"

#include <sys/types.h>

void hang_watch_init(const char *saver, struct node_file *file);

/* Borrows the table's descriptor until the rank is removed. */
void hang_watch_add(int table, pid_t pid);
void hang_watch_remove(int table);

/* Call it at each heartbeat. If it returns true, save the tables before the next call. */
bool hang_watch_step(void);

/* The time since the last step has gone on a save, and is no sign of a suspension. */
void hang_watch_excuse(void);

/* Keeps the evidence only of a job that did not end well. */
void hang_watch_deinit(void);

#endif
