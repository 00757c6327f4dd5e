/* The limits that let a helper read files which any user controls. */
#ifndef MPITRACE_CONFINE_H
#define MPITRACE_CONFINE_H

#include <stddef.h>
#include <sys/types.h>

/* Caps the heap, turns core dumps off, and blocks SIGCHLD for `sigtimedwait`. Call it first. */
void confine_init(void);

/* The part of that which also holds for a program that the helper executes. */
void confine_limits(void);

/* Gives up root, for a helper that is handed all that it reads. */
void confine_drop_root(void);

/* Names the process whose data is about to be read, or 0 for none. If the helper crashes or runs
 * out of time meanwhile, its last line is "blame PID", so that its successor can leave it out. */
void confine_blame(pid_t pid);

/* Ends the helper unless this is called again within `seconds`. 0 lifts the limit. */
void confine_time(unsigned seconds);

/* Zeroed memory, and a resized array. At the heap's cap they end the helper like a crash. */
void *must_allocate(size_t bytes) __attribute__((returns_nonnull));
void *must_resize(void *array, size_t count, size_t item_bytes) __attribute__((returns_nonnull));

#endif
