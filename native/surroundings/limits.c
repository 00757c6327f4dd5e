/* SPDX-License-Identifier: Apache-2.0 */
/* Chooses, among a rank's cgroup and its ancestors, the limits that matter. */
#include "watch.h"

#include <stdio.h>
#include <string.h>

/* NULL if more cgroups have limits than there is room for. */
static const struct limit_totals *add_up(struct limit_totals *all, const struct cgroup *cgroup)
{
    struct limit_totals *totals = all;
    while (totals->is_used && strcmp(totals->path, cgroup->path) != 0)
        if (++totals == all + MOST_LIMITS)
            return NULL;
    if (!totals->is_used) {
        *totals = (struct limit_totals){.is_used = true, .events = UNKNOWN, .lost_ns = UNKNOWN};
        memcpy(totals->path, cgroup->path, sizeof totals->path);
    }
    advance(&totals->events, &totals->last_events, cgroup->events);
    advance(&totals->lost_ns, &totals->last_lost_ns, cgroup->lost_ns);
    return totals;
}

static void name_cgroup(char *name, int size, const struct cgroup *cgroup)
{
    (void)snprintf(name, (size_t)size, "%.*s", size - 1, cgroup->path[0] ? cgroup->path : "/");
}

/* The one that was throttled the longest or, among equals, the tightest. */
static void read_quota(struct watched_rank *rank, const struct cgroup *cgroup)
{
    struct mpitrace_cpu_quota *quota = &rank->record.quota;
    int64_t *throttled = &rank->record.usage.throttled_ns;
    double cpus = 0;
    *quota = (struct mpitrace_cpu_quota){0};
    *throttled = UNKNOWN;
    for (; cgroup; cgroup = cgroup->parent) {
        if (cgroup->is_readable && *throttled < 0)
            *throttled = 0;
        const struct limit_totals *totals =
            cgroup->limit > 0 && cgroup->period_ns > 0 ? add_up(rank->quotas, cgroup) : NULL;
        if (!totals || totals->events < 0 || totals->lost_ns < *throttled)
            continue;
        double its_cpus = (double)cgroup->limit / (double)cgroup->period_ns;
        if (quota->quota_ns && totals->lost_ns == *throttled && its_cpus >= cpus)
            continue;
        cpus = its_cpus;
        *throttled = totals->lost_ns;
        *quota = (struct mpitrace_cpu_quota){cgroup->limit, cgroup->period_ns, totals->events,
                                             cgroup->version, ""};
        name_cgroup(quota->cgroup, sizeof quota->cgroup, cgroup);
    }
}

/* The one with the least room left. The node's memory is a limit too. */
static void read_memory_limit(const struct node *node, struct watched_rank *rank,
                              const struct cgroup *cgroup)
{
    struct mpitrace_memory_limit *limit = &rank->record.memory_limit;
    int64_t *charged = &rank->record.usage.charged_bytes;
    *limit = (struct mpitrace_memory_limit){.hits = UNKNOWN, .stall_ns = UNKNOWN};
    *charged = UNKNOWN;
    if (node->available_bytes >= 0 && node->memory_bytes > node->available_bytes) {
        limit->limit_bytes = node->memory_bytes;
        *charged = node->memory_bytes - node->available_bytes;
    }
    for (; cgroup; cgroup = cgroup->parent) {
        const struct limit_totals *totals = cgroup->limit > 0 && cgroup->charged_bytes >= 0
                                                ? add_up(rank->memory_limits, cgroup)
                                                : NULL;
        if (!totals || (limit->limit_bytes &&
                        cgroup->limit - cgroup->charged_bytes >= limit->limit_bytes - *charged))
            continue;
        *charged = cgroup->charged_bytes;
        *limit = (struct mpitrace_memory_limit){cgroup->limit, totals->events, totals->lost_ns,
                                                cgroup->version, ""};
        name_cgroup(limit->cgroup, sizeof limit->cgroup, cgroup);
    }
}

static void read_free_cpus(const struct node *node, struct watched_rank *rank,
                           const struct cgroup *cgroup)
{
    while (cgroup && !CPU_COUNT(&cgroup->cpus))
        cgroup = cgroup->parent;
    const cpu_set_t *cpuset = cgroup ? &cgroup->cpus : &node->idle.online;
    format_cpus(cpuset, rank->record.cpuset, sizeof rank->record.cpuset);
    advance(&rank->record.free_cpu_ns, &rank->last_free_idle,
            idle_time_of(&node->idle, &rank->free_cpus));
    /* The next interval is measured on the CPUs that the rank cannot use now. */
    CPU_XOR(&rank->free_cpus, cpuset, &rank->cpus);
    CPU_AND(&rank->free_cpus, &rank->free_cpus, cpuset);
    rank->last_free_idle = idle_time_of(&node->idle, &rank->free_cpus);
}

void read_limits(struct node *node, struct watched_rank *rank)
{
    const struct cgroup *cgroups[CONTROLLERS];
    cgroups_of(&node->cgroups, rank->pid, cgroups);
    read_quota(rank, cgroups[CPU]);
    read_memory_limit(node, rank, cgroups[MEMORY]);
    read_free_cpus(node, rank, cgroups[CPUSET]);
}
