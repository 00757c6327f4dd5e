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

/* How many recent kills no rank has claimed, and may have been in the group. -1 if unknown. */
int64_t memory_unclaimed_kills(const struct memory_group *group);

void memory_claim_kill(void);

#endif
