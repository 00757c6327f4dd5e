/* SPDX-License-Identifier: Apache-2.0 */
#include "phases.h"

#include "helper.h"

#include <unistd.h>

static struct mpitrace_pauses pauses;

/* False if the rank has never paused. */
static bool read_pauses(const struct rank *rank)
{
    struct mpitrace_section section = find_section(&rank->head, MPITRACE_SECTION_PAUSES);
    return section.count && read_elements(rank->table, section, 0, 1, &pauses, sizeof pauses);
}

bool phases_was_paused(const struct rank *rank, int64_t at)
{
    if (!read_pauses(rank))
        return false;
    uint64_t switches = pauses.switches;
    while (switches && (int64_t)pauses.recent[(switches - 1) % MPITRACE_RECENT_SWITCHES] > at)
        if (pauses.switches - --switches == MPITRACE_RECENT_SWITCHES)
            return true;
    return switches % 2;
}

static uint64_t ns_between(const struct rank *rank, uint64_t from, uint64_t to)
{
    unsigned __int128 ticks = to > from ? to - from : 0;
    return (uint64_t)(ticks * rank->head.header.tick_ns_q32 >> 32);
}

/* False once the rank has reached Finalize. */
static bool read_totals(struct rank *rank, struct mpitrace_checkpoint *point)
{
    static struct mpitrace_table_thread threads[MPITRACE_MAX_THREADS];
    struct mpitrace_section section = find_section(&rank->head, MPITRACE_SECTION_THREADS);
    *point = (struct mpitrace_checkpoint){.at = table_timestamp(&rank->head.header)};
    if (section.count > MPITRACE_MAX_THREADS ||
        !read_elements(rank->table, section, 0, section.count, threads, sizeof *threads))
        return false;
    for (uint64_t i = 0; i < section.count; i++) {
        const struct mpitrace_thread *thread = &threads[i].record;
        if (rank_function_class(rank, thread->frames[0].function) == FUNCTION_FINALIZE)
            return false;
        uint64_t ns = thread->mpi_ns;
        ns += thread->depth ? ns_between(rank, thread->frames[0].entered_at, point->at) : 0;
        point->mpi_ns = ns > point->mpi_ns ? ns : point->mpi_ns;
    }
    if (!read_pauses(rank))
        return true;
    point->paused_ns = pauses.paused_ns;
    point->paused_mpi_ns = pauses.other_mpi_ns;
    if (pauses.switches % 2) {
        point->paused_ns += ns_between(rank, pauses.switched_at, point->at);
        point->paused_mpi_ns =
            point->mpi_ns > pauses.other_mpi_ns ? point->mpi_ns - pauses.other_mpi_ns : 0;
    }
    return true;
}

static void store_history(const struct rank *rank)
{
    for (size_t i = 0; i < MPITRACE_MAX_SECTIONS; i++) {
        const struct mpitrace_section *section = &rank->head.directory[i];
        if (section->kind != MPITRACE_SECTION_CHECKPOINTS ||
            section->element_size != sizeof *rank->history)
            continue;
        off_t count_offset = (const char *)&section->count - (const char *)&rank->head;
        /* If /dev/shm is full, the section stays empty. */
        if (pwrite(rank->table, rank->history, sizeof rank->history, (off_t)section->offset) ==
            sizeof rank->history)
            (void)!pwrite(rank->table, &rank->checkpoints, sizeof rank->checkpoints, count_offset);
    }
}

void phases_note_totals(struct rank *rank)
{
    struct mpitrace_checkpoint point;
    struct mpitrace_checkpoint *history = rank->history;
    if (!rank->has_begun || now() < rank->next_checkpoint || !read_totals(rank, &point))
        return;
    if (rank->checkpoints == MPITRACE_MAX_CHECKPOINTS) {
        rank->checkpoints /= 2;
        for (uint64_t i = 1; i < rank->checkpoints; i++)
            history[i] = history[2 * i];
        rank->checkpoint_spacing =
            (int64_t)(ns_between(rank, history[0].at, point.at) / rank->checkpoints);
    }
    history[rank->checkpoints++] = point;
    rank->next_checkpoint = now() + rank->checkpoint_spacing;
    store_history(rank);
}
