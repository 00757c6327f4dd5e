/* SPDX-License-Identifier: Apache-2.0 */
#include "pauses.h"

#include "call_steps.h"
#include "polls.h"
#include "table.h"

static struct mpitrace_pauses *pauses;

static uint64_t busiest_mpi_ns(void)
{
    const struct mpitrace_table_thread *threads = mpitrace_elements(THREADS);
    uint64_t most = 0;
    for (uint64_t i = 0; i < mpitrace_count(THREADS); i++)
        if (threads[i].record.mpi_ns > most)
            most = threads[i].record.mpi_ns;
    return most;
}

static void switch_peers(void)
{
    const struct mpitrace_peer *peers = mpitrace_elements(PEERS);
    struct mpitrace_peer *others = mpitrace_elements(OTHER_PEERS);
    for (uint64_t i = 0; i < mpitrace_count(PEERS); i++) {
        if (i == mpitrace_count(OTHER_PEERS) &&
            !mpitrace_append(OTHER_PEERS, &(struct mpitrace_peer){0}))
            return;
        others[i].messages = peers[i].messages - others[i].messages;
        others[i].sent_bytes = peers[i].sent_bytes - others[i].sent_bytes;
        others[i].unsized_messages = peers[i].unsized_messages - others[i].unsized_messages;
    }
}

static void obey(void *argument)
{
    static const struct mpitrace_pauses blank;
    bool is_paused = pauses && pauses->switches % 2;
    if (!MPITRACE_SWITCHES(*(const int32_t *)argument, is_paused) ||
        (!pauses && !(pauses = mpitrace_append(PAUSES, &blank))))
        return;
    uint64_t monotonic;
    mpitrace_read_monotonic(&monotonic);
    uint64_t at = mpitrace_clock.is_counter ? arch_counter() : monotonic;
    /* A run of polls remembers its sites. */
    if (mpitrace_polling.is_in_run && mpitrace_this_thread)
        mpitrace_end_run(mpitrace_this_thread, at);
    mpitrace_switch_sites();
    switch_peers();
    pauses->other_mpi_ns = busiest_mpi_ns() - pauses->other_mpi_ns;
    pauses->other_unplaced_messages =
        mpitrace_table->unplaced_messages - pauses->other_unplaced_messages;
    if (is_paused)
        pauses->paused_ns += elapsed_ns(pauses->switched_at, at);
    pauses->switched_at = at;
    pauses->recent[pauses->switches % MPITRACE_RECENT_SWITCHES] = monotonic;
    PUBLISH(pauses->switches, pauses->switches + 1);
}

void mpitrace_obey_pcontrol(void *level)
{
    if (mpitrace_table)
        mpitrace_exclusively(obey, level);
}
