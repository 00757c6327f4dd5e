/* SPDX-License-Identifier: Apache-2.0 */
/* mpitrace-gate PROGRAM ARGUMENT...: becomes a static program once its tracer is ready. */
#include "gate.h"

#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    if (argc < 2)
        return 2;
    mpitrace_wait_at_gate(GATE_ABOUT_TO_EXEC);
    execvp(argv[1], argv + 1);
    perror(argv[1]);
    return 127;
}
