/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Reads what /proc and the cgroups say of a node's ranks, within 0.2% of a core. The saver links
 * it, and a tracer loads it. It serves one thread at a time.
 *
 * `now` is CLOCK_MONOTONIC, in nanoseconds.
 */
#ifndef MPITRACE_SURROUNDINGS_READER_H
#define MPITRACE_SURROUNDINGS_READER_H

#include "mpitrace_surroundings.h"

#include <stdbool.h>

#define SURROUNDINGS_API __attribute__((visibility("default")))

struct node;
struct watched_rank;

/* `root` is the folder that holds proc/ and sys/. NULL if memory is short. */
SURROUNDINGS_API struct node *surroundings_open(const char *root);
SURROUNDINGS_API void surroundings_close(struct node *node);

/* Takes the first reading. Ranks of one `launch` are not neighbours. NULL if memory is short. */
SURROUNDINGS_API struct watched_rank *surroundings_add(struct node *node, int pid, int64_t launch,
                                                       int64_t now);
SURROUNDINGS_API void surroundings_remove(struct node *node, struct watched_rank *rank);

/* Reads all ranks if that is due or `is_wanted`, and the budget allows. Returns whether it did. */
SURROUNDINGS_API bool surroundings_update(struct node *node, int64_t now, bool is_wanted);
int64_t surroundings_due(const struct node *node);

/* Reads one that is about to end, whatever the budget. */
void surroundings_update_rank(struct node *node, struct watched_rank *rank, int64_t now);

/* Valid until the rank is removed. It stays as it was once the process has gone. */
SURROUNDINGS_API const struct mpitrace_surroundings *
surroundings_of(const struct watched_rank *rank);

#endif
