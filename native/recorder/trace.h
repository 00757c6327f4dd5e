/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A record of each call, for `mpitrace trace`. The rank only fills a ring in memory. A process of
 * its own, native/trace, empties that into a file and reads the calls in flight from the table.
 *
 * Like calls.c, all but mpitrace_trace_start use general registers only.
 */
#ifndef MPITRACE_RECORDER_TRACE_H
#define MPITRACE_RECORDER_TRACE_H

#include "mpitrace_table.h"
#include "mpitrace_trace.h"

#include <stddef.h>

#pragma GCC visibility push(hidden)

/* NULL unless calls are being traced. */
extern struct mpitrace_trace_ring *mpitrace_trace_ring;

/*
 * Does nothing unless MPITRACE_TRACE_WRITER is PROGRAM:FOLDER, the writer and where it is to write.
 */
void mpitrace_trace_start(int table_file);

void mpitrace_trace_add(const struct mpitrace_site *site, const struct mpitrace_thread *thread,
                        uint64_t entered_at, uint64_t ended_at, int32_t result, uint32_t outcome);

void mpitrace_trace_add_abandoned(const struct mpitrace_thread *thread, uint64_t at);

/* Traces a call that has ended, once its frame is popped. As a tail call it costs no register. */
static inline __attribute__((always_inline)) void trace_call(const struct mpitrace_site *site,
                                                             const struct mpitrace_thread *thread,
                                                             uint64_t entered_at, uint64_t ended_at,
                                                             int32_t result, uint32_t outcome)
{
    if (__builtin_expect(mpitrace_trace_ring != NULL, 0))
        mpitrace_trace_add(site, thread, entered_at, ended_at, result, outcome);
}

/* For a longjmp, before the thread's frames are dropped. */
static inline __attribute__((always_inline)) void
trace_abandoned_calls(const struct mpitrace_thread *thread, uint64_t at)
{
    if (mpitrace_trace_ring)
        mpitrace_trace_add_abandoned(thread, at);
}

#pragma GCC visibility pop
#endif
