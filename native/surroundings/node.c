/* SPDX-License-Identifier: Apache-2.0 */
/* Decides when a node's ranks are read. */
#include "watch.h"

#include <fcntl.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

/* Reading may take one part in so many of a core, and may save up for a burst. */
#define BUDGET 500
#define MOST_CREDIT (200 * MILLISECOND)
/* The interval is this part of the youngest rank's age, within the bounds below. */
#define READINGS_IN_A_LIFE 16
#define SHORTEST_INTERVAL (250 * MILLISECOND)
#define LONGEST_INTERVAL (5 * SECOND)
/* For each so many ranks, the interval is as long again. */
#define RANKS_AT_FULL_PACE 32
/* For figures that are wanted, and to catch a file that is open only briefly. It is not round, so
 * that it keeps step with nothing in the job. */
#define URGENT_INTERVAL (43 * MILLISECOND)
#define URGENT_AGE (10 * SECOND)

static int64_t cpu_time(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * SECOND + time.tv_nsec;
}

static void read_node(struct node *node, int64_t now)
{
    node->read_at = now;
    cgroups_forget(&node->cgroups);
    read_idle_times(node->root, &node->idle);
    const char *memory = read_text(node->root, "proc/meminfo");
    node->memory_bytes = number(after_key(memory, "MemTotal:"), 1024);
    node->available_bytes = number(after_key(memory, "MemAvailable:"), 1024);
}

struct node *surroundings_open(const char *root)
{
    struct node *node = calloc(1, sizeof *node);
    if (!node)
        return NULL;
    node->root = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    node->credit = MOST_CREDIT;
    cgroups_init(&node->cgroups, node->root);
    return node;
}

void surroundings_close(struct node *node)
{
    while (node->ranks)
        surroundings_remove(node, node->ranks);
    cgroups_forget(&node->cgroups);
    close(node->root);
    free(node->processes);
    free(node);
}

struct watched_rank *surroundings_add(struct node *node, int pid, int64_t launch, int64_t now)
{
    struct watched_rank *rank = malloc(sizeof *rank);
    if (!rank)
        return NULL;
    if (!node->ranks) {
        node->updated_at = now;
        node->process_count = 0;
    }
    rank_init(rank, pid, launch);
    rank->next = node->ranks;
    node->ranks = rank;
    node->rank_count++;
    node->added_at = now;
    surroundings_update_rank(node, rank, now);
    return rank;
}

void surroundings_remove(struct node *node, struct watched_rank *rank)
{
    struct watched_rank **link = &node->ranks;
    while (*link != rank)
        link = &(*link)->next;
    *link = rank->next;
    node->rank_count--;
    free(rank->threads);
    free(rank);
}

static int64_t due(const struct node *node, bool is_wanted)
{
    int64_t age = node->updated_at - node->added_at;
    int64_t interval = age / READINGS_IN_A_LIFE;
    interval = interval < SHORTEST_INTERVAL ? SHORTEST_INTERVAL : interval;
    interval = interval > LONGEST_INTERVAL ? LONGEST_INTERVAL : interval;
    interval *= 1 + node->rank_count / RANKS_AT_FULL_PACE;
    /* Half of the credit is kept for the regular readings. */
    bool may_seek = age < URGENT_AGE && node->credit > MOST_CREDIT / 2;
    for (const struct watched_rank *rank = node->ranks; rank && may_seek; rank = rank->next)
        is_wanted |= rank->seeks_file;
    int64_t at = node->updated_at + (is_wanted ? URGENT_INTERVAL : interval);
    int64_t paid_at = node->credited_at - node->credit * BUDGET;
    return at > paid_at ? at : paid_at;
}

int64_t surroundings_due(const struct node *node)
{
    return due(node, false);
}

bool surroundings_update(struct node *node, int64_t now, bool is_wanted)
{
    if (!node->ranks || now < due(node, is_wanted))
        return false;
    int64_t began = cpu_time();
    read_node(node, now);
    for (struct watched_rank *rank = node->ranks; rank; rank = rank->next)
        read_rank(node, rank, now);
    read_neighbours(node, now - node->updated_at);
    node->credit += (now - node->credited_at) / BUDGET;
    node->credit = (node->credit < MOST_CREDIT ? node->credit : MOST_CREDIT) - (cpu_time() - began);
    node->updated_at = node->credited_at = now;
    return true;
}

void surroundings_update_rank(struct node *node, struct watched_rank *rank, int64_t now)
{
    /* Ranks start and end in crowds, and each waits for its reading. */
    if (now - node->read_at > URGENT_INTERVAL)
        read_node(node, now);
    read_rank(node, rank, now);
}

const struct mpitrace_surroundings *surroundings_of(const struct watched_rank *rank)
{
    return &rank->record;
}
