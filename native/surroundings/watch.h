/* SPDX-License-Identifier: Apache-2.0 */
/* What is kept between readings, and the steps of one. */
#ifndef MPITRACE_SURROUNDINGS_WATCH_H
#define MPITRACE_SURROUNDINGS_WATCH_H

#include "cgroups.h"
#include "surroundings.h"

#define MOST_LIMITS 4
#define MOST_OFFSETS 32

struct thread_times {
    int tid;
    bool is_working;
    /* As last read, and then their totals since `since`. */
    int64_t last_ran, last_queued, ran, queued, since;
};

/* The totals of one of the rank's cgroups that sets a limit. */
struct limit_totals {
    char path[CGROUP_PATH_BYTES];
    bool is_used;
    int64_t events, lost_ns, last_events, last_lost_ns;
};

struct file_offset {
    uint64_t path_hash;
    int64_t offset;
    int descriptor;
};

struct watched_rank {
    struct watched_rank *next;
    int pid;
    int64_t launch, process_start, first_at, read_at, history_spacing;
    /* The kernel's counters as last read, each in the place of its total. */
    struct mpitrace_usage last;
    int64_t last_main_kernel, last_io_calls, last_io_wait, last_free_idle;

    struct thread_times *threads;
    size_t thread_count;
    int64_t votes; /* for the present number of working threads */
    cpu_set_t main_cpus, cpus, free_cpus;
    bool is_waiting_for_cpu;

    struct limit_totals quotas[MOST_LIMITS], memory_limits[MOST_LIMITS];

    struct file_offset offsets[MOST_OFFSETS];
    size_t offset_count;
    bool has_offsets;
    /* It reads or writes much, and no file has yet been seen to move. */
    bool seeks_file;

    struct mpitrace_surroundings record;
};

struct process_time {
    int pid;
    int64_t start, cpu_ns;
};

struct node {
    int root;
    struct watched_rank *ranks;
    int rank_count;
    int64_t added_at, read_at, updated_at, credit, credited_at;

    struct cgroups cgroups;
    struct idle_times idle;
    int64_t memory_bytes, available_bytes;

    /* Sorted by PID, from the last update if that looked for neighbours. */
    struct process_time *processes;
    size_t process_count;
};

void rank_init(struct watched_rank *rank, int pid, int64_t launch);

/* The node's own figures must be fresh. */
void read_rank(struct node *node, struct watched_rank *rank, int64_t now);

/* These steps come after `usage.ns` is set. `ns` has passed since the last reading, and is 0 at the
 * first. `cpu_ns` and `bytes` are what the process has used and moved meanwhile. */
void read_threads(int root, struct watched_rank *rank, cpu_set_t main_cpus, int64_t ns,
                  int64_t cpu_ns);
void read_limits(struct node *node, struct watched_rank *rank);
void read_files(int root, struct watched_rank *rank, int64_t ns, int64_t bytes);

/* Follows the reading of all ranks, and costs nothing unless one waits for a CPU. */
void read_neighbours(struct node *node, int64_t ns);

#endif
