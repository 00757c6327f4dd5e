/* SPDX-License-Identifier: Apache-2.0 */
/* Starts the node's sampler when a rank first wants one, and passes requests on to it. */
#ifndef MPITRACE_SAVER_SAMPLER_LINK_H
#define MPITRACE_SAVER_SAMPLER_LINK_H

#include <sys/types.h>

void sampler_find_beside(const char *saver);

/* Both borrow the descriptors: those of MPITRACE_JOINS, and the connection of a rank that waits. */
void sampler_join(pid_t pid, const int *files);
void sampler_flush(pid_t pid, int connection);

#endif
