/* SPDX-License-Identifier: Apache-2.0 */
/* Finds a process's cgroups, of either version, and reads each just once for all its ranks. */
#ifndef MPITRACE_SURROUNDINGS_CGROUPS_H
#define MPITRACE_SURROUNDINGS_CGROUPS_H

#include "cpus.h"

#define CGROUP_PATH_BYTES 512

enum controller { CPU, MEMORY, CPUSET, CONTROLLERS };

struct cgroup {
    struct cgroup *next, *parent;
    enum controller controller;
    int version;
    bool is_readable;
    /* Nanoseconds of CPU time in a period, or bytes. UNKNOWN if it sets no limit of its own. */
    int64_t limit;
    /* Periods in which it was throttled, or times that it reached its memory limit. */
    int64_t events;
    /* The time that its processes lost to either. */
    int64_t lost_ns;
    int64_t period_ns, charged_bytes;
    cpu_set_t cpus;
    /* As /proc/PID/cgroup has it, but empty for the root. */
    char path[CGROUP_PATH_BYTES];
};

struct cgroups {
    int root;
    struct hierarchy {
        int version; /* 0 if it is not mounted */
        char mount_point[CGROUP_PATH_BYTES];
        /* The cgroup that is mounted there, which in a container is not the root. */
        char top[CGROUP_PATH_BYTES];
    } hierarchies[CONTROLLERS];
    struct cgroup *known;
};

void cgroups_init(struct cgroups *cgroups, int root);

/* NULL for a controller whose cgroup is out of sight. Valid until cgroups_forget. */
void cgroups_of(struct cgroups *cgroups, int pid, const struct cgroup *found[CONTROLLERS]);

void cgroups_forget(struct cgroups *cgroups);

#endif
