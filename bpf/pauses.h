/* SPDX-License-Identifier: Apache-2.0 */
/* Obeys MPI_Pcontrol. Calls that begin in a pause are counted all the same, at sites of their own.
 */
#ifndef MPITRACE_PAUSES_H
#define MPITRACE_PAUSES_H

static __always_inline void obey_pcontrol(struct mpitrace_rank_totals *rank, int level)
{
    bool is_paused = rank->switches & 1;
    if (!MPITRACE_SWITCHES(level, is_paused))
        return;
    u64 now = bpf_ktime_get_ns();
    if (is_paused)
        rank->paused_ns += now - rank->switched_at;
    rank->switched_at = now;
    rank->switches++;
}

/* For the key of a call that begins now. */
static __always_inline u32 pause_mark(struct mpitrace_rank_totals *rank)
{
    return (rank->switches & 1) * MPITRACE_PAUSED;
}

#endif
