/* Talks to the dynamic loader directly, past any tool that has wrapped dlsym. */
#ifndef MPITRACE_LOADER_H
#define MPITRACE_LOADER_H

#include <link.h>
#include <stdbool.h>

/* Calls into malloc's wrappers must not allocate, as other models of thread-local storage may. */
#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))

/* Runs `work` while no other thread can load, unload or get here. Calls may nest. Like any call
 * to dlsym, it clears a pending dlerror. False if `work` could not be run.
 *
 * This is the loader's own lock. With one of ours, a thread that held it and called dlsym would
 * deadlock with a constructor that asked for it. */
bool loader_exclusively(void (*work)(void *), void *argument);

/* Keeps the library that holds `address` loaded for ever. Returns its handle, or NULL. */
void *loader_pin(const void *address);

/* The following need a call to loader_exclusively first. */

/* The library that holds this code. */
struct link_map *loader_self(void);

/* dlsym, or dlvsym if there is a `version`, as called from `return_point`, if there is one.
 * Leaves no dlerror. */
void *loader_lookup(const void *return_point, void *handle, const char *name, const char *version);

#endif
