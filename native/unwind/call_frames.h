/* The registers and the stack of the frames around an MPI call, which hold its arguments. */
#ifndef MPITRACE_CALL_FRAMES_H
#define MPITRACE_CALL_FRAMES_H

#include "walk.h"

struct call_frames;

/* `walk` must come from `capture`. NULL outside MPI. The caller frees the result. */
struct call_frames *call_frames_keep(const struct walk *walk, const struct capture *capture);

/* Writes "registers PID FRAMES", innermost first with spaces between, and then the stack from the
 * first frame's stack pointer up, as lines "stack PID HEX". A frame is PC,NUMBER=VALUE,... with the
 * DWARF numbers of the registers that are known. */
void call_frames_print(const struct call_frames *frames, pid_t pid);

#endif
