/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Gets the first look at the signals by which a program crashes.
 *
 * Our handler notes the signal, puts the program's own action back, and sends the signal again with
 * the same details. So it is the kernel that runs the program's handler or dumps its core, from the
 * registers of the fault and with no frame of ours on the stack. A runtime that lives on faults,
 * such as a JVM, meets our handler only for its first.
 */
#ifndef MPITRACE_RECORDER_SIGNALS_H
#define MPITRACE_RECORDER_SIGNALS_H

#include <signal.h>

#pragma GCC visibility push(hidden)

/* Also gives the calling thread a stack on which its overflow can be noted, if it has none. */
void mpitrace_catch_signals(void);

/* Around any call that reads or sets a signal's action, which then finds the program's own. These
 * keep errno, and may run in a signal handler. */
void mpitrace_uncover_action(int number);
void mpitrace_cover_action(int number);

/* Turns our alternate stack into the answer that a thread without one gets. */
void mpitrace_hide_stack(stack_t *stack);

#pragma GCC visibility pop
#endif
