/* SPDX-License-Identifier: Apache-2.0 */
/* A record of each call, for `mpitrace trace`. Without EACH_CALL, nothing of it is left. */
#include "mpitrace_maps.h"
#include "mpitrace_trace.h"

#include "helpers.h"

#if EACH_CALL
BPF_PERF_OUTPUT(calls);
/* By site, since only Python knows which calls were the library's own, and so no loss. */
BPF_HASH(lost_calls, struct mpitrace_site_key, u64, MAX_SITES);
#endif

static __always_inline void trace_call(struct pt_regs *registers, struct mpitrace_site_key *key,
                                       u32 depth, u64 entered_at, u32 outcome, u64 ended_at,
                                       int result)
{
#if EACH_CALL
    struct mpitrace_probed_call call = {
        .entered_at = entered_at,
        .ended_at = ended_at,
        .return_address = key->return_address,
        .slot = key->slot,
        .function = key->function,
        .tid = bpf_get_current_pid_tgid(),
        .result = result,
        .outcome = outcome,
        .depth = depth,
    };
    if (calls.perf_submit(registers, &call, sizeof call) == 0)
        return;
    u64 none = 0;
    lost_calls.insert(key, &none);
    u64 *lost = lost_calls.lookup(key);
    if (lost)
        __sync_fetch_and_add(lost, 1);
#endif
}

/* Before the thread's frames from `depth` on are forgotten. The outermost stands for them all. */
static __always_inline void trace_abandoned_call(struct pt_regs *registers,
                                                 struct mpitrace_thread_state *thread, u32 depth)
{
#if EACH_CALL
    if (depth >= thread->record.depth)
        return;
    /* The compiler must keep the mask, which is what an old verifier goes by. */
    u64 level = depth;
    OPAQUE(level);
    struct mpitrace_frame *frame = &thread->record.frames[level & (MPITRACE_MAX_DEPTH - 1)];
    struct mpitrace_site_key key = {frame->return_address, thread->slot, frame->function};
    trace_call(registers, &key, depth, frame->entered_at, MPITRACE_CALL_ABANDONED,
               bpf_ktime_get_ns(), 0);
#endif
}
