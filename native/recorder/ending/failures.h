/* SPDX-License-Identifier: Apache-2.0 */
/* Records the steps by which a rank fails, for mpitrace_ending.h. All of it keeps errno. */
#ifndef MPITRACE_RECORDER_FAILURES_H
#define MPITRACE_RECORDER_FAILURES_H

#include "sites.h"

#include <signal.h>
#include <ucontext.h>

#pragma GCC visibility push(hidden)

extern THREAD_LOCAL struct thrown {
    const void *object;
    const void *type;
} mpitrace_thrown;

/* Once the table exists, and before the saver is told of it. */
void mpitrace_watch_ending(void);

/* These two may run in a signal handler. They wait for the stack to be read, and do nothing in a
 * rank's child. */
void mpitrace_note_signal(const siginfo_t *signal, const ucontext_t *context, uint32_t flags);
void mpitrace_note_failure(uint32_t kind, int number);

/* For the struct call of an MPI_Abort. Also saves the table. */
void mpitrace_note_abort(void *call);

#pragma GCC visibility pop
#endif
