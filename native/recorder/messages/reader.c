/* SPDX-License-Identifier: Apache-2.0 */
#include "reader.h"

#include "messages.h"
#include "sites.h"

#include <errno.h>
#include <stdlib.h>

#define REMEMBERED_FREES 1024

struct reader *mpitrace_readers[MPITRACE_MAX_THREADS];
uint64_t mpitrace_frees;
THREAD_LOCAL bool mpitrace_is_querying;

/*
 * A ring of the latest steps of frees. An entry has the step's serial number, from 1, and its kind
 * in its high half, and the handle's low 32 bits in the other.
 */
static uint64_t recent_frees[REMEMBERED_FREES];

void mpitrace_note_free(enum free_step step, uint32_t low_half)
{
    uint64_t number = __atomic_add_fetch(&mpitrace_frees, 1, __ATOMIC_SEQ_CST);
    __atomic_store_n(&recent_frees[number % REMEMBERED_FREES],
                     (number * FREE_STEPS + step) << 32 | low_half, __ATOMIC_RELEASE);
}

/* FREE_UNKNOWN if the entry of that serial number is not yet written, or overwritten. */
static enum free_step recall_free(uint64_t number, uint32_t *low_half)
{
    uint64_t entry = __atomic_load_n(&recent_frees[number % REMEMBERED_FREES], __ATOMIC_ACQUIRE);
    uint32_t step = (entry >> 32) - number * FREE_STEPS;
    *low_half = entry;
    return step < FREE_STEPS ? step : FREE_UNKNOWN;
}

/*
 * Only a free that begins counts: by the time that one ends, another thread may have been given the
 * handle anew. A free whose entry is not yet written has not reached the library.
 */
bool mpitrace_is_valid_handle(const struct view *view, handle argument)
{
    if (!view->has_succeeded)
        return false;
    uint64_t before = view->call->frees_before;
    for (uint64_t number = before + 1;; number++) {
        uint64_t last = __atomic_load_n(&mpitrace_frees, __ATOMIC_SEQ_CST);
        if (last - before >= REMEMBERED_FREES)
            return false;
        if (number > last)
            return true;
        uint32_t freed;
        enum free_step step = recall_free(number, &freed);
        if (step == ALL_FREED || (step == FREE_BEGINS && freed == (uint32_t)argument))
            return false;
    }
}

static void forget_slot(struct reader *reader, size_t slot, const uint32_t *only)
{
    if (!only || (uint32_t)reader->types[slot].key == *only)
        reader->types[slot].key = 0;
    if (!only || (uint32_t)reader->groups[slot].key == *only) {
        free(reader->groups[slot].group);
        reader->groups[slot] = (struct cached){0};
    }
}

/* Libraries hand out a freed handle again at once, for something else. */
static bool forget_freed(struct reader *reader, uint64_t last)
{
    for (uint64_t number = reader->frees_seen + 1; number <= last; number++) {
        uint32_t freed;
        enum free_step step = recall_free(number, &freed);
        if (step == FREE_UNKNOWN || step == ALL_FREED)
            return false;
        for (int way = 0; way < CACHE_WAYS; way++)
            forget_slot(reader, hash_handle(freed, CACHE_BITS) + way, &freed);
    }
    return true;
}

struct reader *mpitrace_prepare_reader(const struct call *call)
{
    int saved_errno = errno;
    struct reader **slot = reader_slot(call);
    struct reader *reader = *slot ? *slot : (*slot = calloc(1, sizeof *reader));
    if (reader) {
        uint64_t last = __atomic_load_n(&mpitrace_frees, __ATOMIC_ACQUIRE);
        if (reader->library &&
            (reader->library_index != call->library || !forget_freed(reader, last)))
            for (size_t each = 0; each < CACHE_SLOTS; each++)
                forget_slot(reader, each, NULL);
        reader->frees_seen = last;
        reader->library_index = call->library;
        reader->library = &mpitrace_libraries[call->library];
        const struct family *family = &reader->library->family;
        reader->handle_mask = family->handle_bytes == 4 ? UINT32_MAX : UINT64_MAX;
        reader->world = family->world ? family->world : UINT64_MAX;
    }
    errno = saved_errno;
    return reader;
}

struct query mpitrace_begin_query(void)
{
    struct query query = {mpitrace_this_thread, errno};
    /* The fast path does not test mpitrace_is_querying, but gives up on a thread with no record. */
    mpitrace_this_thread = NULL;
    mpitrace_is_querying = true;
    return query;
}

void mpitrace_end_query(struct query query)
{
    mpitrace_is_querying = false;
    mpitrace_this_thread = query.thread;
    errno = query.saved_errno;
}
