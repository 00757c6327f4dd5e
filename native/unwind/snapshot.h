/* The stacks of all the threads of some processes, once. */
#ifndef MPITRACE_SNAPSHOT_H
#define MPITRACE_SNAPSHOT_H

/* `request` is "MILLISECONDS [PID START_TICKS]...". The reply has these lines:
 *
 *   refused PID ERRNO
 *   thread PID TID STATE ERRNO PAUSE_NS COMPLETE KNOWN CALL PROGRAM_FRAME FINGERPRINT
 *          SYSCALL ARGUMENTS FRAMES
 *
 * The last two are lists with spaces between; a frame is MODULE:OFFSET. A thread in an MPI call is
 * followed by the lines of call_frames.h. Modules stay open until the next request, which is likely
 * to need them. */
void snapshot(char *request);

#endif
