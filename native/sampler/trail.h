/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Finds a thread's stack in its memory alone, where the kernel gives none of its registers.
 *
 * Each call leaves a return address, which stays until another call takes its place. So a chain of
 * them that the unwind tables and the call instructions agree on is the latest path that the
 * thread took, but its inner end may have returned. Frames above a word that changes have not.
 */
#ifndef MPITRACE_SAMPLER_TRAIL_H
#define MPITRACE_SAMPLER_TRAIL_H

#include "rank.h"

/* A copy of the stack on either side of the thread's latest MPI call. */
struct trail {
    uint64_t start;
    size_t bytes;
    uint64_t *words;
};

/* False if it cannot be read. Deinit it either way. */
bool trail_init(struct trail *trail, const struct rank *rank, const struct thread *thread,
                size_t reach);
void trail_deinit(struct trail *trail);

/* The frames that were live between `earlier` and now. False if the stack has not changed. */
bool trail_walk_live(struct walk *walk, struct rank *rank, const struct thread *thread,
                     const struct trail *earlier);

/* The whole chain. Of a thread that sleeps in the C library, that is its stack. */
bool trail_walk_latest(struct walk *walk, struct rank *rank, const struct thread *thread,
                       const struct trail *trail);

#endif
