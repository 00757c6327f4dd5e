/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Writes into a rank's table what the kernel says of its memory and its end.
 *
 * A launcher can reap a dead rank and kill the others within a millisecond of its descriptors
 * closing. The kernel releases a robust mutex well before that, so a thread waits on each rank's.
 */
#ifndef MPITRACE_SAVER_OUTCOME_H
#define MPITRACE_SAVER_OUTCOME_H

#include <sys/types.h>

/* Does nothing for a table without an outcome. */
void outcome_watch(int table, pid_t pid);

/* The scheduler has told the whole job to end. */
void outcome_note_stop(void);

/* For a rank that has died: waits briefly for its outcome to be written. */
void outcome_await(pid_t pid);

/* The last rank is still exiting as the saver ends. No reader is to wait for its outcome. */
void outcome_deinit(void);

#endif
