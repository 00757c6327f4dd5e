/* Puts a sampled thread's Python frames in place of its interpreter's.
 *
 * Snapshots get theirs from py-spy, which cannot serve here: it takes 380 us a sample, needs a
 * process for each rank, and tells only at its exit what it saw. A Python stack says which line
 * made an MPI call only if it is read within microseconds of the native one.
 */
#ifndef MPITRACE_WEAVE_H
#define MPITRACE_WEAVE_H

#include "walk.h"

/* Call it between `walk_stack` and `walk_activity`, as soon after the capture as possible. Returns
 * whether the walk has changed. It stays as it is if the thread has entered or left its MPI call
 * meanwhile. `capture` is NULL for a thread that is known not to have run since.
 *
 * An empty walk becomes the Python frames alone. For their names, see python.h. */
bool weave_python(struct walk *walk, struct process *process, pid_t tid,
                  const struct capture *capture);

#endif
