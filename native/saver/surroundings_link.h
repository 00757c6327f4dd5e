/* SPDX-License-Identifier: Apache-2.0 */
/* Keeps each rank's surroundings in its table. */
#ifndef MPITRACE_SAVER_SURROUNDINGS_LINK_H
#define MPITRACE_SAVER_SURROUNDINGS_LINK_H

#include <stdint.h>
#include <sys/types.h>

/* `table` must stay open until the rank leaves. One without room for them is left alone. */
void surroundings_join(pid_t pid, int table);
void surroundings_leave(int table);

/* For a rank that is about to save its own table. */
void surroundings_flush(pid_t pid);

/* Reads the ranks if that is due. Returns when it next is, on CLOCK_MONOTONIC. */
uint64_t surroundings_tick(void);

#endif
