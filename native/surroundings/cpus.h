/* SPDX-License-Identifier: Apache-2.0 */
/* Sets of CPUs, and how long each has been idle. */
#ifndef MPITRACE_SURROUNDINGS_CPUS_H
#define MPITRACE_SURROUNDINGS_CPUS_H

#include "text.h"

#include <sched.h>

/* From a list such as 0-3,8. Empty if it names a CPU that the set has no room for. */
cpu_set_t parse_cpus(const char *list);

/* Gives an empty text if the list does not fit. */
void format_cpus(const cpu_set_t *cpus, char *list, size_t size);

struct idle_times {
    cpu_set_t online;
    int64_t ns[CPU_SETSIZE];
};

void read_idle_times(int root, struct idle_times *times);

/* UNKNOWN if no times could be read. */
int64_t idle_time_of(const struct idle_times *times, const cpu_set_t *cpus);

#endif
