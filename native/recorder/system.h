/* SPDX-License-Identifier: Apache-2.0 */
/* What the recorder asks of the kernel, in ways that can raise no signal in the job. */
#ifndef MPITRACE_RECORDER_SYSTEM_H
#define MPITRACE_RECORDER_SYSTEM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

/* The smallest that a page can be. */
#define PAGE_BYTES ((uintptr_t)4096)

/* Reads the start of a file and ends it with a zero. Returns the length, 0 on failure. */
size_t mpitrace_read_file(const char *path, char *buffer, size_t size);

/* Keeps errno. */
bool mpitrace_is_readable(uintptr_t page);

/* Gives storage to an unused page of a mapped file. False where a store would raise SIGBUS. */
bool mpitrace_commit(void *page);

/* False, with errno set, where a file of this size would raise SIGXFSZ. */
bool mpitrace_may_write(size_t file_size);

/* Shared memory that takes no room in /dev/shm and cannot be left behind, or -1. */
int mpitrace_create_memory(const char *name, size_t size);

/* Prints "mpitrace: cannot WHAT PATH: errno's text. CONSEQUENCE", the first time only. */
void mpitrace_warn(const char *what, const char *path, const char *consequence);

#pragma GCC visibility pop
#endif
