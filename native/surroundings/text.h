/* SPDX-License-Identifier: Apache-2.0 */
/* The kernel's small text files, and the figures in them. */
#ifndef MPITRACE_SURROUNDINGS_TEXT_H
#define MPITRACE_SURROUNDINGS_TEXT_H

#include <dirent.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define UNKNOWN (-1)
#define SECOND 1000000000LL
#define MILLISECOND 1000000LL
#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

/* Paths are relative to the descriptor `root`. */
#define PATH_FORMAT __attribute__((format(printf, 2, 3)))

/* Empty if the file cannot be read. Valid until this thread's next call. */
char *read_text(int root, const char *format, ...) PATH_FORMAT;
DIR *open_folder(int root, const char *format, ...) PATH_FORMAT;

/* The next entry whose name is a number, such as a PID, or UNKNOWN. `folder` may be NULL. */
int next_numbered(DIR *folder);
void close_folder(DIR *folder);

/* What follows `key` on the first line that starts with it, or an empty text. */
const char *after_key(const char *text, const char *key);

/* The number at the start, after any blanks, times `unit`. UNKNOWN if there is none, or if it is
 * so large that it can only stand for "no limit". */
int64_t number(const char *text, int64_t unit);

/* The text from the word with this index on, or an empty one. */
const char *word(const char *text, int index);

/* Of /proc/PID/stat. Times are nanoseconds. */
struct process_stat {
    char name[24];
    char state;
    int64_t parent, minor_faults, major_faults, user, kernel, threads, start, processor, io_wait;
};

bool parse_stat(const char *text, struct process_stat *stat);

int64_t tick_ns(void);

/* Adds to `total` what one of the kernel's counters has gained since its `last` reading. */
void advance(int64_t *total, int64_t *last, int64_t reading);

#endif
