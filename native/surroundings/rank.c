/* SPDX-License-Identifier: Apache-2.0 */
/* One reading of one rank. */
#include "watch.h"

#include <string.h>
#include <time.h>

#define KIBIBYTE 1024

void rank_init(struct watched_rank *rank, int pid, int64_t launch)
{
    *rank = (struct watched_rank){.pid = pid, .launch = launch, .history_spacing = SECOND / 5};
    struct mpitrace_surroundings *record = &rank->record;
    memset(&record->usage, UNKNOWN, sizeof record->usage);
    record->usage.unix_ns = 0;
    record->free_cpu_ns = record->working_threads = record->runnable_ns = UNKNOWN;
    record->main_thread_kernel_ns = record->io_calls = record->io_wait_ns = UNKNOWN;
}

/* Halves its resolution whenever it is full. */
static void keep_in_history(struct watched_rank *rank)
{
    struct mpitrace_usage *history = rank->record.history;
    size_t count = 0;
    while (count < MPITRACE_MAX_USAGES && history[count].unix_ns)
        count++;
    if (count && rank->record.usage.ns - history[count - 1].ns < rank->history_spacing)
        return;
    if (count == MPITRACE_MAX_USAGES) {
        count /= 2;
        for (size_t i = 0; i < count; i++)
            history[i] = history[2 * i];
        memset(history + count, 0, count * sizeof *history);
        rank->history_spacing = rank->record.usage.ns / (int64_t)count;
    }
    history[count] = rank->record.usage;
}

/* False for a process that is exiting, whose memory has gone. */
static bool read_status(int root, struct watched_rank *rank, cpu_set_t *cpus)
{
    struct mpitrace_surroundings *record = &rank->record;
    const char *status = read_text(root, "proc/%d/status", rank->pid);
    int64_t resident = number(after_key(status, "VmRSS:"), KIBIBYTE);
    if (resident < 0)
        return false;
    record->usage.resident_bytes = resident;
    record->usage.swap_bytes = number(after_key(status, "VmSwap:"), KIBIBYTE);
    record->peak_resident_bytes = number(after_key(status, "VmHWM:"), KIBIBYTE);
    cpu_set_t nodes = parse_cpus(after_key(status, "Mems_allowed_list:"));
    format_cpus(&nodes, record->numa_nodes, sizeof record->numa_nodes);
    *cpus = parse_cpus(after_key(status, "Cpus_allowed_list:"));
    return true;
}

static void read_io(int root, struct watched_rank *rank, int64_t ns)
{
    struct mpitrace_usage *usage = &rank->record.usage;
    int64_t before = usage->read_bytes + usage->written_bytes;
    const char *io = read_text(root, "proc/%d/io", rank->pid);
    advance(&usage->read_bytes, &rank->last.read_bytes, number(after_key(io, "rchar:"), 1));
    advance(&usage->written_bytes, &rank->last.written_bytes, number(after_key(io, "wchar:"), 1));
    advance(&rank->record.io_calls, &rank->last_io_calls,
            number(after_key(io, "syscr:"), 1) + number(after_key(io, "syscw:"), 1));
    if (ns)
        read_files(root, rank, ns, usage->read_bytes + usage->written_bytes - before);
}

static void read_main_thread(int root, struct watched_rank *rank)
{
    struct process_stat stat;
    if (!parse_stat(read_text(root, "proc/%d/task/%d/stat", rank->pid, rank->pid), &stat))
        return;
    advance(&rank->record.main_thread_kernel_ns, &rank->last_main_kernel, stat.kernel);
    /* Without delay accounting it stays 0. */
    advance(&rank->record.io_wait_ns, &rank->last_io_wait, stat.io_wait ? stat.io_wait : UNKNOWN);
}

void read_rank(struct node *node, struct watched_rank *rank, int64_t now)
{
    struct mpitrace_usage *usage = &rank->record.usage;
    struct process_stat stat;
    cpu_set_t cpus;
    bool is_first = !usage->unix_ns;
    if (!is_first && now <= rank->read_at)
        return;
    rank->is_waiting_for_cpu = rank->seeks_file = false;
    if (!parse_stat(read_text(node->root, "proc/%d/stat", rank->pid), &stat) ||
        (!is_first && stat.start != rank->process_start) || !read_status(node->root, rank, &cpus))
        return;
    if (is_first) {
        rank->process_start = stat.start;
        rank->first_at = rank->read_at = now;
    }
    int64_t ns = now - rank->read_at;
    int64_t cpu_before = usage->user_ns + usage->kernel_ns;
    struct timespec date;
    clock_gettime(CLOCK_REALTIME, &date);
    usage->unix_ns = date.tv_sec * SECOND + date.tv_nsec;
    usage->ns = now - rank->first_at;
    rank->read_at = now;
    rank->record.threads = stat.threads;
    advance(&usage->user_ns, &rank->last.user_ns, stat.user);
    advance(&usage->kernel_ns, &rank->last.kernel_ns, stat.kernel);
    advance(&usage->minor_faults, &rank->last.minor_faults, stat.minor_faults);
    advance(&usage->major_faults, &rank->last.major_faults, stat.major_faults);
    read_main_thread(node->root, rank);
    read_threads(node->root, rank, cpus, ns, usage->user_ns + usage->kernel_ns - cpu_before);
    read_io(node->root, rank, ns);
    read_limits(node, rank);
    keep_in_history(rank);
}
