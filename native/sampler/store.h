/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Writes one rank's stacks into its table, as mpitrace_paths.h describes them. All goes straight to
 * the file, so that whoever copies the table finds it up to date. What finds no room is left out.
 */
#ifndef MPITRACE_SAMPLER_STORE_H
#define MPITRACE_SAMPLER_STORE_H

#include "mpitrace_paths.h"
#include "sections.h"
#include "tally.h"

/* A section that is only appended to, and in which no two elements have the same key. */
struct shelf {
    uint64_t offset, count_offset; /* in the file */
    uint32_t count, capacity, element_size;
    struct shelf_slot *slots; /* a hash table, of twice the next power of two */
    uint32_t slot_count;
};

struct store {
    int file;
    struct shelf modules, nodes, python_places, times, thread_stacks, sampling;
};

/* Borrows the file. False if the table has no such sections, or another sampler has used them. */
bool store_init(struct store *store, int file, const struct table_head *head);
void store_deinit(struct store *store);

/* Adds frames, innermost first, inside the stack `outer`. Returns the stack, or 0 without room. */
uint32_t store_stack(struct store *store, struct process *process, uint32_t outer,
                     const struct place *places, int count);

/* Whether stacks outside MPI should do without their exact instruction from now on. */
bool store_is_crowded(const struct store *store);

/* Adds `time.ns` to the element that equals it otherwise. */
void store_time(struct store *store, struct mpitrace_path_time time);

void store_thread(struct store *store, uint32_t index, const struct mpitrace_thread_stack *stack);
void store_sampling(struct store *store, const struct mpitrace_sampling *sampling);

#endif
