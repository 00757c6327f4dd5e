/* SPDX-License-Identifier: Apache-2.0 */
/* Reads from a rank's table when it last entered or left a call other than a poll. */
#ifndef MPITRACE_SAVER_PROGRESS_H
#define MPITRACE_SAVER_PROGRESS_H

#include "sections.h"

#include <sys/types.h>

/* A running rank, in a list. */
struct watched {
    struct watched *next;
    int table;
    pid_t pid;
    uint8_t function_roles[MPITRACE_MAX_FUNCTIONS];
};

/*
 * The nanoseconds since then. It is 0 where progress would not show: if not all calls are recorded,
 * or if the rank is done with MPI and works on.
 */
uint64_t time_without_progress(struct watched *rank);

/* Whether one of its threads is in a call, or last made a poll. */
bool waits_in_mpi(struct watched *rank);

#endif
