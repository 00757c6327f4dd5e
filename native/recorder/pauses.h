/* SPDX-License-Identifier: Apache-2.0 */
/* Obeys MPI_Pcontrol, as mpitrace_phases.h describes. No other call has to look at the state. */
#ifndef MPITRACE_RECORDER_PAUSES_H
#define MPITRACE_RECORDER_PAUSES_H

#pragma GCC visibility push(hidden)

/* Takes the call's level, an int32_t. Keeps errno. */
void mpitrace_obey_pcontrol(void *level);

#pragma GCC visibility pop
#endif
