/* SPDX-License-Identifier: Apache-2.0 */
#include "standstill.h"

#include "calls.h"
#include "helper.h"
#include "pause.h"
#include "trail.h"
#include "weave.h"

#include <string.h>
#include <unistd.h>

enum { TRAIL_REACH = 65536, TRAIL_MICROSECONDS = 1000, MAX_INSIDE_MPI = 64 };

/* The time between looks is a quarter of the standstill so far, within these bounds. */
#define SHORTEST_INTERVAL (500 * MILLISECOND)
#define LONGEST_INTERVAL (10 * SECOND)
#define FIRST_PAUSE_AFTER SECOND

static struct walk walk;

static void keep(struct rank *rank, struct thread *thread, uint32_t stack, uint64_t flags)
{
    struct mpitrace_thread_stack kept = {
        .tid = (uint32_t)(thread->tid == rank->process.pid ? (pid_t)rank->head.header.pid
                                                           : thread->tid),
        .stack = stack,
        .flags = flags | (thread->record >= 0 ? MPITRACE_STACK_PROGRAMS_OWN : 0),
        .seen_at = rank->still_timestamp,
        .entered_at = thread->depth ? thread->call.entered_at : 0,
    };
    if (!stack)
        return;
    store_thread(&rank->store, (uint32_t)(thread - rank->threads), &kept);
    thread->has_exact_stack = !(flags & MPITRACE_STACK_FROM_MEMORY);
}

static bool is_in_long_call(const struct thread *thread)
{
    return thread->depth && thread->read_call == thread->call.entered_at;
}

/* The frames from the site outwards are known for certain, and the walk adds those inside it. */
static void keep_inside_call(struct rank *rank, struct thread *thread)
{
    struct place places[MAX_INSIDE_MPI];
    for (int count = 0; count < walk.count && count < MAX_INSIDE_MPI; count++) {
        places[count] = (struct place){walk.frames[count].module, walk.frames[count].offset};
        if (places[count].module != thread->site.module ||
            places[count].offset != thread->site.offset)
            continue;
        /* The last is the trampoline's. */
        keep(rank, thread,
             store_stack(&rank->store, &rank->process, thread->call_stack, places,
                         count ? count - 1 : 0),
             0);
        return;
    }
}

static void keep_walk(struct rank *rank, struct thread *thread, uint64_t flags)
{
    if (is_in_long_call(thread)) {
        if (thread->call_stack && rank_thread_is_unmoved(rank, thread))
            keep_inside_call(rank, thread);
        return;
    }
    struct activity activity = walk_activity(&walk);
    if (activity.known && activity.program_frame >= 0)
        flags |= MPITRACE_STACK_PROGRAMS_OWN;
    keep(rank, thread, rank_store_walk(rank, &walk), flags);
}

static void keep_capture(struct rank *rank, struct thread *thread, struct capture capture)
{
    capture.live = rank_live_stack(rank, thread);
    capture.has_run_on = true;
    walk_stack(&walk, &rank->process, &capture);
    /* If it has moved on since the sample, its Python frames say more than the rest. */
    if (!is_in_long_call(thread) && !weave_python(&walk, &rank->process, thread->tid, &capture))
        rank_walk_python(rank, thread, &walk);
    keep_walk(rank, thread, 0);
}

void standstill_collect(struct rank *rank)
{
    struct capture capture;
    EACH_THREAD (rank, thread) {
        if (!thread->once.page || !ring_next(&thread->once, &capture))
            continue;
        if (thread->once.sampled_at > rank->still_since)
            keep_capture(rank, thread, capture);
        ring_close(&thread->once);
    }
}

void standstill_note_poll(struct rank *rank, struct thread *thread, uint32_t stack)
{
    if (rank->still_since && !thread->has_exact_stack)
        keep(rank, thread, stack, 0);
}

/* The last resort for registers. awake.h allows it only for a thread that cannot notice. */
static bool look_by_pause(struct rank *rank, struct thread *thread)
{
    static unsigned char buffer[RING_MAX_STACK_BYTES];
    int64_t still = now() - rank->still_since;
    if (now() < thread->next_pause)
        return thread->has_exact_stack;
    if (still < FIRST_PAUSE_AFTER) {
        awake_check(&thread->awake, rank->process.pid, thread->tid);
        return false;
    }
    struct pause pause = {.buffer = buffer,
                          .buffer_bytes = sizeof buffer,
                          .pid = rank->process.pid,
                          .tid = thread->tid,
                          .awake = &thread->awake};
    pause_threads(&pause, 1, now() + 100 * MILLISECOND);
    if (pause.error)
        return false;
    thread->next_pause = now() + still / 2;
    keep_capture(rank, thread, pause.capture);
    return true;
}

static void look_in_memory(struct rank *rank, struct thread *thread, bool is_running)
{
    struct trail trail;
    bool is_found = trail_init(&trail, rank, thread, TRAIL_REACH);
    if (is_found && is_running)
        usleep(TRAIL_MICROSECONDS);
    bool is_live = is_found && is_running && trail_walk_live(&walk, rank, thread, &trail);
    is_found = is_live || (is_found && trail_walk_latest(&walk, rank, thread, &trail));
    trail_deinit(&trail);
    bool is_sure = is_live || (is_found && !is_running);
    if (!(is_sure && weave_python(&walk, &rank->process, thread->tid, NULL)) &&
        rank_walk_python(rank, thread, &walk))
        is_sure = true;
    /* A thread that was waiting for a CPU shows no change, and an earlier look is then better. */
    if ((is_sure || (is_found && !thread->has_exact_stack)) && rank_thread_is_unmoved(rank, thread))
        keep_walk(rank, thread, is_sure ? 0 : MPITRACE_STACK_FROM_MEMORY);
}

static void look_at(struct rank *rank, struct thread *thread)
{
    struct thread_status status;
    if (rank_peek(rank, thread, &walk, !is_in_long_call(thread))) {
        keep_walk(rank, thread, 0);
        return;
    }
    if (!thread_status(rank->process.pid, thread->tid, &status))
        return;
    bool is_running = status.state == 'R';
    if (is_running &&
        (thread->once.page ||
         ring_open_clock(&thread->once, thread->tid, 50 * MICROSECOND, RING_MAX_STACK_BYTES, 1)))
        return;
    if (thread->depth) {
        if (!is_in_long_call(thread) && calls_read_in_flight(rank, thread, 0))
            keep(rank, thread, thread->call_stack, 0);
        return;
    }
    bool polls = thread->record >= 0 &&
                 rank_function_class(rank, thread->call.function) == FUNCTION_POLL &&
                 !rank_thread_is_unmoved(rank, thread);
    if (!polls && !(is_running && look_by_pause(rank, thread)))
        look_in_memory(rank, thread, is_running);
}

void standstill_look(struct rank *rank)
{
    if (!rank->still_since || now() < rank->next_look)
        return;
    if (!rank->next_look)
        rank_read_mappings(rank);
    rank_list_threads(rank);
    EACH_THREAD (rank, thread)
        look_at(rank, thread);
    int64_t interval = (now() - rank->still_since) / 4;
    interval = interval < SHORTEST_INTERVAL ? SHORTEST_INTERVAL : interval;
    rank->next_look = now() + (interval > LONGEST_INTERVAL ? LONGEST_INTERVAL : interval);
}

static uint64_t count_progress_calls(struct rank *rank)
{
    struct mpitrace_site batch[64];
    const uint64_t room = sizeof batch / sizeof *batch;
    struct mpitrace_section sites = find_section(&rank->head, MPITRACE_SECTION_SITES);
    uint64_t calls = 0;
    for (uint64_t first = 0; first < sites.count && first < MPITRACE_MAX_SITES; first += room) {
        uint64_t count = sites.count - first < room ? sites.count - first : room;
        if (!read_elements(rank->table, sites, first, count, batch, sizeof *batch))
            break;
        for (uint64_t i = 0; i < count; i++)
            if (rank_function_class(rank, batch[i].function) != FUNCTION_POLL)
                calls += batch[i].calls;
    }
    return calls;
}

void standstill_check(struct rank *rank)
{
    bool has_progressed = false;
    bool has_polled = false;
    rank->still_timestamp = table_timestamp(&rank->head.header);
    EACH_THREAD (rank, thread) {
        /* An odd number for a call in flight, so that its return counts as a move. */
        uint64_t call = 2 * thread->call.entered_at + !!thread->depth;
        if (call != thread->looked_at_call) {
            bool is_poll = rank_function_class(rank, thread->call.function) == FUNCTION_POLL;
            has_polled |= is_poll;
            has_progressed |= !is_poll;
        } else if (thread->depth && thread->kept_call != call &&
                   calls_read_in_flight(rank, thread, 0)) {
            keep(rank, thread, thread->call_stack, 0);
            thread->kept_call = call;
        }
        thread->looked_at_call = call;
    }
    /* Reading all sites is dear, and needed only to tell what was called between polls. */
    if (has_polled && !has_progressed) {
        uint64_t calls = count_progress_calls(rank);
        has_progressed = calls != rank->progress_calls;
        rank->progress_calls = calls;
    }
    if (has_progressed) {
        rank->still_since = rank->next_look = 0;
        EACH_THREAD (rank, thread) {
            ring_close(&thread->once);
            thread->has_exact_stack = false;
            thread->next_pause = 0;
        }
    } else if (!rank->still_since) {
        rank->still_since = now() - STANDSTILL_CHECK_INTERVAL;
    }
}
