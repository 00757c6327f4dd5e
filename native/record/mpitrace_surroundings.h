/* SPDX-License-Identifier: Apache-2.0 */
/*
 * What native/surroundings has read about a rank. The saver copies it into the rank's table, and
 * a tracer takes it straight from the library. mpitrace/profile/surroundings.py explains the
 * figures. A negative one is unknown, and so is an empty text.
 *
 * Python reads this file: keep to the style of mpitrace_record.h.
 */
#ifndef MPITRACE_SURROUNDINGS_H
#define MPITRACE_SURROUNDINGS_H

#include <stdint.h>

#define MPITRACE_MAX_SURROUNDINGS 1
#define MPITRACE_MAX_USAGES 16
#define MPITRACE_MAX_NEIGHBOURS 6
#define MPITRACE_MAX_OPEN_FILES 4

struct mpitrace_usage {
    int64_t unix_ns; /* 0 in an unused element */
    int64_t ns;
    int64_t user_ns;
    int64_t kernel_ns;
    int64_t run_queue_ns;
    int64_t throttled_ns;
    int64_t minor_faults;
    int64_t major_faults;
    int64_t read_bytes;
    int64_t written_bytes;
    int64_t resident_bytes;
    int64_t swap_bytes;
    int64_t charged_bytes;
};

struct mpitrace_cpu_quota {
    int64_t quota_ns; /* 0 if there is none */
    int64_t period_ns;
    int64_t throttled_periods;
    int64_t cgroup_version;
    char cgroup[256];
};

struct mpitrace_memory_limit {
    int64_t limit_bytes; /* 0 if it is unknown */
    int64_t hits;
    int64_t stall_ns;
    int64_t cgroup_version; /* 0 for the node's memory */
    char cgroup[256];
};

struct mpitrace_neighbour {
    int64_t cpu_ns; /* 0 in an unused element */
    int64_t pid;
    int64_t uid;
    int64_t parent_pid;
    char name[24];
    char parent_name[24];
    char job_id[24];
};

struct mpitrace_open_file {
    int64_t moved_bytes;
    int64_t is_writable;
    char path[512];
};

struct mpitrace_surroundings {
    struct mpitrace_usage usage;
    struct mpitrace_usage history[MPITRACE_MAX_USAGES];
    int64_t free_cpu_ns;
    int64_t threads;
    int64_t working_threads;
    int64_t runnable_ns;
    int64_t main_thread_kernel_ns;
    int64_t peak_resident_bytes;
    int64_t io_calls;
    int64_t io_wait_ns;
    int64_t neighbour_ns;
    char cpus[512];
    char cpuset[512];
    char numa_nodes[64];
    struct mpitrace_cpu_quota quota;
    struct mpitrace_memory_limit memory_limit;
    struct mpitrace_neighbour neighbours[MPITRACE_MAX_NEIGHBOURS];
    struct mpitrace_open_file files[MPITRACE_MAX_OPEN_FILES];
};

#endif
