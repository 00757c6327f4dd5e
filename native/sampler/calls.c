/* SPDX-License-Identifier: Apache-2.0 */
#include "calls.h"

#include "phases.h"
#include "python.h"
#include "standstill.h"
#include "weave.h"

#include <string.h>

enum { RECORD_BYTES = 16, FIRST_COPY_BYTES = 8192, MAX_MAP_READINGS = 64 };

static struct walk walk;

/* `copy` holds the stack from the frame record at `address` up. */
static bool walk_from_record(struct rank *rank, uint64_t address, const unsigned char *copy,
                             size_t bytes, struct live_stack *live)
{
    uint64_t record[2];
    if (bytes < RECORD_BYTES)
        return false;
    memcpy(record, copy, sizeof record);
    /* The last byte of the call, which is how every caller's frame is known. */
    struct capture capture = {.registers.pc = plain_address(record[1]) - 1,
                              .stack = copy + RECORD_BYTES,
                              .stack_bytes = bytes - RECORD_BYTES,
                              .live = live};
    register_set(&capture.registers, FRAME_POINTER, record[0]);
    register_set(&capture.registers, STACK_POINTER, address + RECORD_BYTES);
    walk_stack(&walk, &rank->process, &capture);
    /* It may be the only sample of a library that has just been loaded. */
    if (walk.end == WALK_LOST && rank->map_readings < MAX_MAP_READINGS) {
        rank->map_readings++;
        rank_read_mappings(rank);
        walk_stack(&walk, &rank->process, &capture);
    }
    return walk.count > 0;
}

static void take(struct rank *rank, const struct mpitrace_sample *sample, const unsigned char *copy)
{
    if (!walk_from_record(rank, sample->stack_address, copy, sample->stack_bytes, NULL))
        return;
    rank->has_cut_calls |= walk.end == WALK_TRUNCATED;
    uint32_t stack = rank_store_walk(rank, &walk);
    store_time(&rank->store, (struct mpitrace_path_time){.kind = MPITRACE_TIME_RETURNED,
                                                         .function = sample->function,
                                                         .stack = stack,
                                                         .ns = sample->ns});
    struct thread *thread = rank_thread(rank, sample->tid);
    if (thread && rank_function_class(rank, sample->function) == FUNCTION_POLL)
        standstill_note_poll(rank, thread, stack);
}

void calls_collect(struct rank *rank)
{
    struct mpitrace_samples *samples = rank->samples;
    uint64_t used = __atomic_load_n(&samples->used, __ATOMIC_ACQUIRE);
    used &= ~(uint64_t)MPITRACE_SAMPLES_BUSY;
    if (!used || used > sizeof samples->bytes)
        return;
    /* A faulty job may have written anything there. */
    struct mpitrace_sample sample;
    while (rank->samples_read + sizeof sample <= used) {
        memcpy(&sample, samples->bytes + rank->samples_read, sizeof sample);
        const unsigned char *copy = samples->bytes + rank->samples_read + sizeof sample;
        rank->samples_read += sizeof sample + sample.stack_bytes;
        if (rank->samples_read <= used)
            take(rank, &sample, copy);
    }
    if (__atomic_compare_exchange_n(&samples->used, &used, 0, false, __ATOMIC_RELEASE,
                                    __ATOMIC_RELAXED))
        rank->samples_read = 0;
}

bool calls_need_reading(struct rank *rank)
{
    return rank->has_cut_calls || python_of(&rank->process);
}

bool calls_read_in_flight(struct rank *rank, struct thread *thread, int64_t ns)
{
    static unsigned char copy[FIRST_COPY_BYTES];
    static struct walk woven;
    uint64_t address = mpitrace_frame_record(thread->call.stack_pointer);
    size_t bytes = process_read(&rank->process, thread->tid, address, copy, sizeof copy);
    if (!walk_from_record(rank, address, copy, bytes, rank_live_stack(rank, thread)))
        return false;
    woven = walk;
    weave_python(&woven, &rank->process, thread->tid, NULL);
    if (!rank_thread_is_unmoved(rank, thread))
        return false;
    thread->read_call = thread->call.entered_at;
    thread->site = (struct place){walk.frames[0].module, walk.frames[0].offset};
    thread->call_stack = rank_store_walk(rank, &woven);
    if (ns && !phases_was_paused(rank, now()))
        store_time(&rank->store,
                   (struct mpitrace_path_time){.kind = MPITRACE_TIME_IN_FLIGHT,
                                               .function = thread->call.function,
                                               .stack = thread->call_stack,
                                               .native_stack = rank_store_walk(rank, &walk),
                                               .ns = (uint64_t)ns});
    return true;
}
