/* SPDX-License-Identifier: Apache-2.0 */
/* The names and locks of tables in /dev/shm, as mpitrace_table.h describes them. */
#ifndef MPITRACE_RECORDER_SHM_H
#define MPITRACE_RECORDER_SHM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SHM_FOLDER "/dev/shm"
#define SITE_RUN "site"

/* The name that `mpitrace run` gave the job, or SITE_RUN. */
const char *mpitrace_run_name(void);

/*
 * Sweeps away this user's tables that have neither a rank nor a collector, but for the latest of
 * those that are marked as kept. Then maps a new one, which has no storage yet and stays locked
 * until it is unmapped. NULL, with errno, on failure.
 */
void *mpitrace_shm_create(uint64_t id, size_t size);

/* A descriptor that does not share the rank's lock, or -1. */
int mpitrace_shm_open(void);

/* The table's file name, also if it could not be created. */
const char *mpitrace_shm_name(void);

/* Whether `mpitrace run` is collecting this run's tables on this node. */
bool mpitrace_shm_is_collected(void);

void mpitrace_shm_remove(void);

#endif
