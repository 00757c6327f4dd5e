/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A thread's means of reading arguments: its library, and what it knows of handles.
 *
 * A query about a bad handle would end the job in our name. So a handle is asked about only once
 * the program's own call with it has succeeded, and only until the program frees it.
 */
#ifndef MPITRACE_MESSAGES_READER_H
#define MPITRACE_MESSAGES_READER_H

#include "cache.h"
#include "calls.h"
#include "signatures.h"

#pragma GCC visibility push(hidden)

struct reader {
    uint64_t frees_seen;
    const struct library *library;
    uint8_t library_index;
    handle handle_mask; /* the bits of a register that a handle has */
    handle world;       /* matches no handle if the family is unknown */
    struct mpitrace_table_waits *waits;
    struct mpitrace_peer **peers; /* by world rank */
    size_t peer_room;
    struct cached types[CACHE_SLOTS];
    struct cached groups[CACHE_SLOTS]; /* of communicators and windows that are known to be good */
};

/* A call, at its entry or its return, with all that is needed to read its arguments. */
struct view {
    const struct call *call;
    const struct signature *signature;
    struct reader *reader;
    bool has_succeeded;
};

extern struct reader *mpitrace_readers[MPITRACE_MAX_THREADS];

enum free_step { FREE_UNKNOWN, FREE_BEGINS, FREE_ENDS, ALL_FREED, FREE_STEPS };

/* Counts those steps, of all threads. */
extern uint64_t mpitrace_frees;

void mpitrace_note_free(enum free_step step, uint32_t low_half);

/* NULL if there is no memory. */
struct reader *mpitrace_prepare_reader(const struct call *call);

static inline struct reader **reader_slot(const struct call *call)
{
    uintptr_t index = (uintptr_t)call->thread / sizeof(struct mpitrace_table_thread);
    return &mpitrace_readers[index % MPITRACE_MAX_THREADS];
}

static inline bool is_ready(const struct reader *reader, const struct call *call)
{
    return reader && reader->library_index == call->library &&
           reader->frees_seen == __atomic_load_n(&mpitrace_frees, __ATOMIC_RELAXED);
}

static inline struct reader *reader_of(const struct call *call)
{
    return is_ready(*reader_slot(call), call) ? *reader_slot(call) : mpitrace_prepare_reader(call);
}

/*
 * Whether the handle is safe to query: the call succeeded with it, and nothing has freed it since.
 */
bool mpitrace_is_valid_handle(const struct view *view, handle argument);

/* Between these two, MPI calls are our own and go unrecorded. They keep errno. */
struct query {
    struct mpitrace_thread *thread;
    int saved_errno;
};
struct query mpitrace_begin_query(void);
void mpitrace_end_query(struct query query);

#define ASK(library, name, ...) ((library)->name && (library)->name(__VA_ARGS__) == 0)

static inline uint64_t word_at(const struct call *call, uint8_t place)
{
    return ((const uint64_t *)call)[place];
}

static inline int int_at(const struct view *view, uint8_t place)
{
    return (int)word_at(view->call, place);
}

static inline const void *pointer_at(const struct call *call, uint8_t place)
{
    return ((const void *const *)call)[place];
}

static inline handle handle_at(const struct view *view, uint8_t place)
{
    return word_at(view->call, place) & view->reader->handle_mask;
}

/* An element of an array of handles, or 0 if their width is unknown. */
static inline handle handle_in(const struct view *view, const void *array, size_t index)
{
    unsigned bytes = view->reader->library->family.handle_bytes;
    return bytes == 8 ? ((const uint64_t *)array)[index]
           : bytes    ? ((const uint32_t *)array)[index]
                      : 0;
}

#pragma GCC visibility pop
#endif
