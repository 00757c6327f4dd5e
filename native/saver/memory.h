/* SPDX-License-Identifier: Apache-2.0 */
/* A rank's memory, and whether the out-of-memory killer has struck. Not thread-safe. */
#ifndef MPITRACE_SAVER_MEMORY_H
#define MPITRACE_SAVER_MEMORY_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct memory_group {
    char *kills_path; /* NULL outside a control group that counts them */
    int64_t kills;
};

void memory_group_init(struct memory_group *group, pid_t pid);
void memory_group_deinit(struct memory_group *group);

/* 0 once the process has let go of its memory. */
uint64_t memory_resident_bytes(pid_t pid);

/* Call it at least once a second, so that only a recent kill is put down to a rank. */
void memory_forget_old_kills(void);

/* For a rank that has just got SIGKILL: a flag of an outcome, or 0. Each kill is given out once. */
uint32_t memory_claim_kill(const struct memory_group *group);

#endif
