/* SPDX-License-Identifier: Apache-2.0 */
/* The one file that holds this saver's ranks. */
#ifndef MPITRACE_SAVER_NODE_FILE_H
#define MPITRACE_SAVER_NODE_FILE_H

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>

#define NODE_PATH_BYTES ((size_t)2 * PATH_MAX)

struct node_file {
    const char *folder; /* if this is empty or cannot be written, the job's among the saved jobs */
    const char *job;
    const char *name;
    bool is_in_folder;
    const char *job_folder; /* NULL until it has been needed */
};

/* Replaces the file by what `fill` writes, or leaves it as it was. */
void node_file_replace(struct node_file *file, bool (*fill)(FILE *));

void node_file_remove(struct node_file *file);

/* The path of another file with the same name in the middle. False while there is no folder. */
bool node_file_beside(const struct node_file *file, char path[NODE_PATH_BYTES], const char *prefix,
                      const char *suffix);

#endif
