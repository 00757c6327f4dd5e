/* SPDX-License-Identifier: Apache-2.0 */
/* What the sampler knows of a rank and its threads. */
#ifndef MPITRACE_SAMPLER_RANK_H
#define MPITRACE_SAMPLER_RANK_H

#include "awake.h"
#include "faults.h"
#include "mpitrace_samples.h"
#include "ring.h"
#include "store.h"

struct thread {
    pid_t tid;      /* 0 in a free slot */
    int record;     /* its index among the table's threads, or -1 if it has never called MPI */
    uint32_t depth; /* this and the next are as the table last had them */
    struct mpitrace_frame call; /* the outermost, in flight or the latest */

    struct ring clock;
    int64_t period;
    bool is_prompt, is_busy;
    unsigned cut_samples;
    uint64_t cpu_ticks;

    uint64_t looked_at_call, kept_call; /* as standstill_check tells calls apart */
    uint64_t read_call; /* `entered_at` of the call whose stack is in `call_stack` */
    uint32_t call_stack;
    struct place site;
    struct ring once;
    struct awake awake;
    int64_t next_pause;
    bool has_exact_stack; /* from this standstill */
};

enum function_class { FUNCTION_UNKNOWN, FUNCTION_PLAIN, FUNCTION_POLL, FUNCTION_FINALIZE };

struct rank {
    struct rank *next;
    int table;
    struct table_head head;
    struct process process;
    struct store store;
    struct mpitrace_sampling sampling;
    uint8_t function_classes[MPITRACE_MAX_FUNCTIONS];
    struct thread *threads;
    uint32_t thread_count;
    struct faults faults;

    struct mpitrace_samples *samples;
    uint64_t samples_read, failures_read;
    int map_readings;
    bool has_cut_calls;
    bool has_begun; /* its first call has returned */

    struct mpitrace_checkpoint history[MPITRACE_MAX_CHECKPOINTS];
    uint64_t checkpoints;
    int64_t checkpoint_spacing, next_checkpoint;

    uint64_t progress_calls;
    uint64_t still_timestamp; /* of the latest check, and so no later than any look since */
    int64_t still_since, next_look, next_scan, next_mappings, next_note;
};

/* Takes the descriptors of a request to join over. NULL if the rank cannot be sampled. */
struct rank *rank_open(pid_t pid, int table, int samples, int memory);
void rank_close(struct rank *rank);

/* Brings the threads that call MPI up to date with the table. */
void rank_read_threads(struct rank *rank);

/* Libraries come and go, and one may take another's place. */
void rank_read_mappings(struct rank *rank);

/* Adds the process's other threads, and drops those that have ended. */
void rank_list_threads(struct rank *rank);

/* Whether the thread has entered or left no call since the table was read. */
bool rank_thread_is_unmoved(const struct rank *rank, const struct thread *thread);

/* At this moment, unlike `thread->depth`. */
bool rank_thread_is_in_mpi(const struct rank *rank, const struct thread *thread);

enum function_class rank_function_class(struct rank *rank, uint32_t function);

/* The thread that the rank knows by this ID, or NULL. */
struct thread *rank_thread(struct rank *rank, uint64_t tid);

/* NOLINTBEGIN(bugprone-macro-parentheses): `thread` is the name in a declaration */
#define EACH_THREAD(rank, thread)                                                                  \
    for (struct thread *thread = (rank)->threads; thread < (rank)->threads + (rank)->thread_count; \
         thread++)                                                                                 \
        if (thread->tid)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Lets an unwinding read on beyond its copy. */
struct live_stack *rank_live_stack(const struct rank *rank, const struct thread *thread);

/* Unwinds a thread that sleeps, with Python's frames if `weaves`. False where that is refused. */
bool rank_peek(struct rank *rank, const struct thread *thread, struct walk *walk, bool weaves);

/* The Python frames alone, which need no registers. Leaves the walk as it is if there are none. */
bool rank_walk_python(struct rank *rank, const struct thread *thread, struct walk *walk);

/* Writes down how the rank is sampled, and that it still is. */
void rank_note_sampling(struct rank *rank);

/* Stores all of a walk's frames. */
uint32_t rank_store_walk(struct rank *rank, const struct walk *walk);

#endif
