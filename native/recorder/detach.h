/* SPDX-License-Identifier: Apache-2.0 */
/* Starts a helper process from a rank, in a way that the job cannot notice. */
#ifndef MPITRACE_RECORDER_DETACH_H
#define MPITRACE_RECORDER_DETACH_H

#include <stdbool.h>

/*
 * Runs arguments[0] as an orphan, in a session of its own and with every signal blocked. It gets
 * `files`, a list that ends with -1, and must close the rest. False, with errno, on failure.
 */
bool mpitrace_start_detached(char *const *arguments, char *const *environment, const int *files);

#endif
