/* SPDX-License-Identifier: Apache-2.0 */
/* Holds a rank back until `mpitrace run` has attached its BPF probes, so that no call is missed. */
#ifndef MPITRACE_RECORDER_GATE_H
#define MPITRACE_RECORDER_GATE_H

#include <stdbool.h>

enum gate_request {
    GATE_MPI_IS_LOADED = 'L',
    GATE_ABOUT_TO_EXEC = 'X', /* a static program, which the tracer then stops with ptrace */
};

bool mpitrace_has_gate(void);

/* Returns at once if no tracer listens on this node at the socket that MPITRACE_GATE names. */
void mpitrace_wait_at_gate(enum gate_request request);

#endif
