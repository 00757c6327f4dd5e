/* SPDX-License-Identifier: Apache-2.0 */
/* Which of a rank's threads work, where they may run, and how long they wait for a CPU. */
#include "watch.h"

#include <stdlib.h>

#define MOST_THREADS 1024
/* A working thread wants a CPU for a tenth of its time, and gets a twentieth of what the busiest
 * one gets. On a crowded CPU, a helper that wakes often passes the first test. */
#define DEMAND_DIVISOR 10
#define CPU_DIVISOR 20
/* CPU time that is missing from the threads' is rounding unless it is more than this. */
#define LEAST_MISSING (50 * MILLISECOND)

struct interval {
    int64_t ran, queued;
    bool is_new;
};

/* Threads are listed in the same order each time, so the search starts after the last match. */
static const struct thread_times *find(const struct watched_rank *rank, int tid, size_t *position)
{
    for (size_t tries = 0; tries < rank->thread_count; tries++) {
        const struct thread_times *thread = &rank->threads[(*position)++ % rank->thread_count];
        if (thread->tid == tid)
            return thread;
    }
    return NULL;
}

static size_t list_threads(int root, const struct watched_rank *rank, int64_t ns,
                           struct thread_times *threads, struct interval *intervals)
{
    size_t count = 0;
    size_t position = 0;
    DIR *folder = open_folder(root, "proc/%d/task", rank->pid);
    for (int tid; count < MOST_THREADS && (tid = next_numbered(folder)) >= 0;) {
        const char *text = read_text(root, "proc/%d/task/%d/schedstat", rank->pid, tid);
        int64_t ran = number(text, 1);
        int64_t queued = number(word(text, 1), 1);
        if (ran < 0 || queued < 0)
            continue;
        const struct thread_times *known = find(rank, tid, &position);
        struct thread_times thread = {.tid = tid, .since = rank->record.usage.ns - ns};
        thread = known ? *known : thread;
        struct interval interval = {.is_new = !known};
        /* A wait is counted only once it is over, so an interval may hold more than its length. */
        if (ran >= thread.last_ran && queued >= thread.last_queued &&
            ran - thread.last_ran + queued - thread.last_queued <= 2 * rank->record.usage.ns) {
            thread.ran += interval.ran = ran - thread.last_ran;
            thread.queued += interval.queued = queued - thread.last_queued;
        }
        thread.last_ran = ran;
        thread.last_queued = queued;
        threads[count] = thread;
        intervals[count++] = interval;
    }
    close_folder(folder);
    return count;
}

static void add_cpus(int root, struct watched_rank *rank, int tid)
{
    const char *status = read_text(root, "proc/%d/task/%d/status", rank->pid, tid);
    cpu_set_t cpus = parse_cpus(after_key(status, "Cpus_allowed_list:"));
    CPU_OR(&rank->cpus, &rank->cpus, &cpus);
}

/* OpenMP may bind each thread to a CPU of its own, so the rank's CPUs are those of them all. */
static void find_working_threads(int root, struct watched_rank *rank, cpu_set_t main_cpus)
{
    bool was_rebound = !CPU_EQUAL(&main_cpus, &rank->main_cpus);
    if (was_rebound)
        rank->cpus = rank->main_cpus = main_cpus;
    struct thread_times *end = rank->threads + rank->thread_count;
    int64_t most_ran = 0;
    for (const struct thread_times *thread = rank->threads; thread < end; thread++)
        most_ran = thread->ran > most_ran ? thread->ran : most_ran;
    for (struct thread_times *thread = rank->threads; thread < end; thread++) {
        int64_t age = rank->record.usage.ns - thread->since;
        bool was_working = thread->is_working;
        thread->is_working = thread->ran > most_ran / CPU_DIVISOR &&
                             thread->ran + thread->queued > age / DEMAND_DIVISOR;
        if (thread->is_working && (was_rebound || !was_working))
            add_cpus(root, rank, thread->tid);
    }
    format_cpus(&rank->cpus, rank->record.cpus, sizeof rank->record.cpus);
}

/* Threads that are made for each step take their times with them. Those alive stand for them. */
static int count_runnable_newcomers(int root, struct watched_rank *rank,
                                    const struct interval *intervals)
{
    int count = 0;
    for (size_t i = 0; i < rank->thread_count; i++) {
        struct process_stat stat;
        int tid = rank->threads[i].tid;
        if (intervals[i].is_new && !rank->threads[i].is_working &&
            parse_stat(read_text(root, "proc/%d/task/%d/stat", rank->pid, tid), &stat) &&
            stat.state == 'R') {
            add_cpus(root, rank, tid);
            count++;
        }
    }
    return count;
}

/* Boyer and Moore's majority vote: it keeps the number of threads that had most of the demand. */
static void vote(struct watched_rank *rank, int working, int64_t weight)
{
    rank->votes += working == rank->record.working_threads ? weight : -weight;
    if (rank->votes < 0 || rank->record.working_threads < 0) {
        rank->votes = llabs(rank->votes);
        rank->record.working_threads = working;
    }
}

static void add_interval(int root, struct watched_rank *rank, const struct interval *intervals,
                         int64_t ns, int64_t cpu_ns)
{
    struct interval busiest = {0};
    int64_t missing = cpu_ns;
    int64_t runnable = 0;
    int working = 0;
    for (size_t i = 0; i < rank->thread_count; i++) {
        missing -= intervals[i].ran;
        if (!rank->threads[i].is_working && rank->threads[i].tid != rank->pid)
            continue;
        working += rank->threads[i].is_working;
        runnable += intervals[i].ran + intervals[i].queued;
        if (intervals[i].ran + intervals[i].queued > busiest.ran + busiest.queued)
            busiest = intervals[i];
    }
    int newcomers = missing > LEAST_MISSING && missing > cpu_ns / 2
                        ? count_runnable_newcomers(root, rank, intervals)
                        : 0;
    if (newcomers) {
        working += newcomers;
        runnable += newcomers * ns;
        busiest.queued = ns > missing / newcomers ? ns - missing / newcomers : 0;
    }
    rank->record.runnable_ns += runnable;
    rank->record.usage.run_queue_ns += busiest.queued;
    rank->is_waiting_for_cpu = busiest.queued > ns / DEMAND_DIVISOR;
    vote(rank, working, runnable);
}

void read_threads(int root, struct watched_rank *rank, cpu_set_t main_cpus, int64_t ns,
                  int64_t cpu_ns)
{
    struct interval intervals[MOST_THREADS];
    struct thread_times *threads = malloc(MOST_THREADS * sizeof *threads);
    size_t count = threads ? list_threads(root, rank, ns, threads, intervals) : 0;
    free(rank->threads);
    struct thread_times *fitted = threads ? realloc(threads, (count + 1) * sizeof *threads) : NULL;
    rank->threads = fitted ? fitted : threads;
    rank->thread_count = count;
    find_working_threads(root, rank, main_cpus);
    /* Some kernels are built without these times, and some give only zeros. */
    if (rank->record.runnable_ns < 0 && count && rank->threads[0].last_ran)
        rank->record.runnable_ns = rank->record.usage.run_queue_ns = 0;
    if (ns && rank->record.runnable_ns >= 0)
        add_interval(root, rank, intervals, ns, cpu_ns);
}
