/* SPDX-License-Identifier: Apache-2.0 */
/*
 * What the parts of the flight recorder share. Like calls.c, all but plan.c use general registers
 * only, and reach the C library through `exclusively`.
 *
 * Only one thread at a time may use a request, or make collective calls on an object, and channels
 * are a thread's own. So no count needs a lock or an atomic operation.
 */
#ifndef MPITRACE_FLIGHT_STEPS_H
#define MPITRACE_FLIGHT_STEPS_H

#include "calls.h"
#include "index.h"
#include "sites.h"
#include "system.h"
#include "table.h"

#pragma GCC visibility push(hidden)

/* Stands for an argument that the call lacks. It is the same in all of a thread's calls. */
#define HARMLESS_WORD (offsetof(struct call, thread) / sizeof(uint64_t))

/* Never NULL in a thread that has a record. */
extern THREAD_LOCAL struct mpitrace_log *mpitrace_this_log;

/* Set once two threads have had records at one time. */
extern bool mpitrace_has_threads;

INLINE uint64_t argument(const struct call *call, uint8_t place)
{
    return ((const uint64_t *)call)[place];
}

/* NULL if the argument cannot be an address. The library refuses such a call without a fault. */
INLINE const void *pointer_argument(const struct call *call, uint8_t place)
{
    return argument(call, place) < PAGE_BYTES ? NULL : (const void *)argument(call, place);
}

INLINE int32_t int_result(const struct call *call, uint8_t place)
{
    const int32_t *value = pointer_argument(call, place);
    return value ? *value : 0;
}

INLINE uint64_t narrowed(uint64_t word, bool is_wide)
{
    return is_wide ? word : (uint32_t)word;
}

INLINE uint64_t handle_from(const void *array, size_t index, bool is_wide)
{
    return is_wide ? ((const uint64_t *)array)[index] : ((const uint32_t *)array)[index];
}

INLINE uint64_t envelope_of(uint64_t peer, uint64_t tag)
{
    return (uint32_t)peer | tag << 32;
}

INLINE int32_t tag_of(const struct mpitrace_operation *operation)
{
    return (int32_t)(operation->envelope >> 32);
}

INLINE struct key object_key(uint64_t handle)
{
    return (struct key){OBJECT_SCOPE, handle, 0};
}

INLINE void note_loss(uint32_t flag)
{
    if (!(mpitrace_table->flags & flag))
        __atomic_fetch_or(&mpitrace_table->flags, flag, __ATOMIC_RELAXED);
}

/* log.c */
/* Runs `work` under the recorder's mutex, where it may use the C library. */
void mpitrace_flight_exclusively(void (*work)(void *), void *argument);
void mpitrace_choose_entry(struct flight_plan *plan, bool is_uncounted, bool is_known_mpi);

/* returns.c */
void mpitrace_choose_return(struct flight_plan *plan);

/* durations.c */
void mpitrace_keep_durations(struct flight_plan *plan);

/* awaited.c */
/* Keeps the handles, which the call may overwrite. Returns true. */
bool mpitrace_keep_awaited(struct call *call);
/* The kept handle at an index that is past the log's room. */
uint64_t mpitrace_spilled(uint64_t index);
void mpitrace_use_spill_of(uint64_t thread_index);

/* objects.c */
/* One that was not seen being made, such as a predefined one, is added. NULL if there is no room.
 */
struct link *mpitrace_object_for(const struct hook *hook, uint64_t handle);
/* Under the mutex. NULL if the object has been freed. */
struct link *mpitrace_object_by_id(uint32_t id);
/* For `exclusively`, with the struct call that has made, freed or named an object. */
void mpitrace_change_object(void *finished);

/* channels.c */
/* The channel for a call on `object`, which may be a new or a folded one. NULL without room. */
struct link *mpitrace_channel_for(struct key key, struct link *object,
                                  const struct mpitrace_operation *operation);
void mpitrace_count_on(const struct link *link, const struct mpitrace_operation *operation);
/* Notes a collective that was not the expected one. `link` may be NULL. Returns true. */
bool mpitrace_turn(struct mpitrace_object *object, const struct link *link);
/* For `exclusively`, with the struct mpitrace_operation of a cancelled request. */
void mpitrace_doubt_channels(void *operation);
/* Under the mutex, for an object whose record is used again. */
void mpitrace_release_channels(struct link *object);

#pragma GCC visibility pop
#endif
