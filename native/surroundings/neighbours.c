/* SPDX-License-Identifier: Apache-2.0 */
/* Finds the other processes that run on the CPUs of a rank that waits for one. */
#include "watch.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MOST_PROCESSES 32768
#define MOST_THREADS 256
/* One that uses less than a fiftieth of a CPU is in nobody's way. */
#define BUSY_DIVISOR 50

static int by_pid(const void *first, const void *second)
{
    int one = ((const struct process_time *)first)->pid;
    int other = ((const struct process_time *)second)->pid;
    return (one > other) - (one < other);
}

/* Where its runnable threads are or, if it has none, where its main thread last ran. */
static cpu_set_t cpus_in_use(int root, int pid, const struct process_stat *stat)
{
    cpu_set_t cpus = {0};
    DIR *folder = stat->threads > 1 ? open_folder(root, "proc/%d/task", pid) : NULL;
    for (int seen = 0, tid; seen < MOST_THREADS && (tid = next_numbered(folder)) >= 0; seen++) {
        struct process_stat thread;
        if (parse_stat(read_text(root, "proc/%d/task/%d/stat", pid, tid), &thread) &&
            thread.state == 'R')
            CPU_SET(thread.processor, &cpus);
    }
    close_folder(folder);
    if (!CPU_COUNT(&cpus))
        CPU_SET(stat->processor, &cpus);
    return cpus;
}

/* Slurm, PBS and LSF name a job's cgroup after it. */
static void name_job(int root, struct mpitrace_neighbour *neighbour)
{
    static const char *const prefixes[] = {"/job_", "/jobid/", "/job."};
    const char *cgroups = read_text(root, "proc/%d/cgroup", (int)neighbour->pid);
    for (size_t i = 0; i < COUNT_OF(prefixes) && !neighbour->job_id[0]; i++) {
        const char *at = strstr(cgroups, prefixes[i]);
        int64_t id = at ? number(at + strlen(prefixes[i]), 1) : UNKNOWN;
        if (id >= 0)
            (void)snprintf(neighbour->job_id, sizeof neighbour->job_id, "%lld", (long long)id);
    }
    /* From 26.05, Slurm names it after the job's SLUID: an s and 13 more characters. */
    static const char scope[] = "slurmstepd.scope/";
    const char *at = strstr(cgroups, scope);
    const char *sluid = at ? at + strlen(scope) : "";
    if (sluid[0] == 's' && strcspn(sluid, "/\n") == 14)
        (void)snprintf(neighbour->job_id, sizeof neighbour->job_id, "%.14s", sluid);
}

static struct mpitrace_neighbour describe(int root, int pid, const struct process_stat *stat)
{
    struct mpitrace_neighbour neighbour = {.pid = pid, .parent_pid = stat->parent};
    memcpy(neighbour.name, stat->name, sizeof neighbour.name);
    neighbour.uid = number(after_key(read_text(root, "proc/%d/status", pid), "Uid:"), 1);
    struct process_stat parent;
    if (parse_stat(read_text(root, "proc/%lld/stat", (long long)stat->parent), &parent))
        memcpy(neighbour.parent_name, parent.name, sizeof neighbour.parent_name);
    name_job(root, &neighbour);
    return neighbour;
}

/* The neighbour's place in the record, or else that of the one which has run the least. */
static struct mpitrace_neighbour *place_for(struct watched_rank *rank, int pid)
{
    struct mpitrace_neighbour *all = rank->record.neighbours;
    struct mpitrace_neighbour *least = all;
    for (struct mpitrace_neighbour *each = all; each < all + MPITRACE_MAX_NEIGHBOURS; each++) {
        if (each->cpu_ns && each->pid == pid)
            return each;
        least = each->cpu_ns < least->cpu_ns ? each : least;
    }
    return least;
}

static void charge(struct node *node, int pid, const struct process_stat *stat, int64_t cpu_ns)
{
    const struct watched_rank *itself = node->ranks;
    while (itself && itself->pid != pid)
        itself = itself->next;
    cpu_set_t cpus = {0};
    struct mpitrace_neighbour described = {0};
    for (struct watched_rank *rank = node->ranks; rank; rank = rank->next) {
        if (!rank->is_waiting_for_cpu || (itself && itself->launch == rank->launch))
            continue;
        if (!CPU_COUNT(&cpus))
            cpus = cpus_in_use(node->root, pid, stat);
        cpu_set_t shared;
        CPU_AND(&shared, &cpus, &rank->cpus);
        if (!CPU_COUNT(&shared))
            continue;
        int64_t ns = cpu_ns / CPU_COUNT(&cpus) * CPU_COUNT(&shared);
        rank->record.neighbour_ns += ns;
        struct mpitrace_neighbour *place = place_for(rank, pid);
        if (place->pid != pid && ns > place->cpu_ns) {
            described = described.pid ? described : describe(node->root, pid, stat);
            *place = described;
        }
        if (place->pid == pid)
            place->cpu_ns += ns;
    }
}

static size_t scan(struct node *node, int64_t ns, struct process_time *processes)
{
    size_t count = 0;
    DIR *folder = open_folder(node->root, "proc");
    for (int pid; count < MOST_PROCESSES && (pid = next_numbered(folder)) >= 0;) {
        struct process_stat stat;
        if (!parse_stat(read_text(node->root, "proc/%d/stat", pid), &stat))
            continue;
        struct process_time *process = &processes[count++];
        *process = (struct process_time){pid, stat.start, stat.user + stat.kernel};
        if (!node->process_count)
            continue;
        const struct process_time *was =
            bsearch(process, node->processes, node->process_count, sizeof *was, by_pid);
        int64_t cpu_ns = process->cpu_ns - (was && was->start == stat.start ? was->cpu_ns : 0);
        if (cpu_ns > ns / BUSY_DIVISOR && cpu_ns / CPU_SETSIZE < ns)
            charge(node, pid, &stat, cpu_ns);
    }
    close_folder(folder);
    qsort(processes, count, sizeof *processes, by_pid);
    return count;
}

void read_neighbours(struct node *node, int64_t ns)
{
    const struct watched_rank *waiting = node->ranks;
    while (waiting && !waiting->is_waiting_for_cpu)
        waiting = waiting->next;
    struct process_time *processes = waiting ? malloc(MOST_PROCESSES * sizeof *processes) : NULL;
    size_t count = processes ? scan(node, ns, processes) : 0;
    free(node->processes);
    node->processes = processes;
    node->process_count = count;
}
