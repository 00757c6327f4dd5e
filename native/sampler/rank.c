/* SPDX-License-Identifier: Apache-2.0 */
#include "rank.h"

#include "confine.h"
#include "helper.h"
#include "pace.h"
#include "peek.h"
#include "phases.h"
#include "python.h"
#include "weave.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define MAPPINGS_INTERVAL (10 * SECOND)
#define NOTE_INTERVAL (200 * MILLISECOND)

struct rank *rank_open(pid_t pid, int table, int samples, int memory)
{
    struct rank *rank = must_allocate(sizeof *rank);
    rank->table = table;
    rank->samples =
        mmap(NULL, sizeof *rank->samples, PROT_READ | PROT_WRITE, MAP_SHARED, samples, 0);
    close(samples);
    bool is_usable = rank->samples != MAP_FAILED && read_head(table, &rank->head) &&
                     store_init(&rank->store, table, &rank->head) &&
                     process_init(&rank->process, pid, rank->head.header.start_ticks) == 0;
    rank->process.memory = memory;
    if (is_usable)
        return rank;
    rank_close(rank);
    return NULL;
}

static void drop_thread(struct rank *rank, struct thread *thread)
{
    uint32_t index = (uint32_t)(thread - rank->threads);
    if (index < rank->store.thread_stacks.count)
        store_thread(&rank->store, index, &(struct mpitrace_thread_stack){0});
    ring_close(&thread->clock);
    ring_close(&thread->once);
    thread->tid = 0;
}

void rank_close(struct rank *rank)
{
    ring_close(&rank->faults.ring);
    EACH_THREAD (rank, thread) {
        ring_close(&thread->clock);
        ring_close(&thread->once);
    }
    if (rank->samples != MAP_FAILED)
        munmap(rank->samples, sizeof *rank->samples);
    close(rank->process.memory);
    close(rank->table);
    process_deinit(&rank->process);
    store_deinit(&rank->store);
    free(rank->threads);
    free(rank);
}

static struct thread *find_thread(struct rank *rank, pid_t tid)
{
    EACH_THREAD (rank, thread)
        if (thread->tid == tid)
            return thread;
    return NULL;
}

/* Of a rank in another PID namespace, only the main thread can be told. */
static pid_t our_tid(const struct rank *rank, uint64_t tid)
{
    if (tid == rank->head.header.pid)
        return rank->process.pid;
    return rank->head.header.pid == (uint64_t)rank->process.pid ? (pid_t)tid : 0;
}

struct thread *rank_thread(struct rank *rank, uint64_t tid)
{
    return find_thread(rank, our_tid(rank, tid));
}

static struct thread *add_thread(struct rank *rank, pid_t tid)
{
    uint32_t slot = 0;
    while (slot < rank->thread_count && rank->threads[slot].tid)
        slot++;
    if (slot == MPITRACE_MAX_THREAD_STACKS ||
        !thread_status(rank->process.pid, tid, &(struct thread_status){0}))
        return NULL;
    if (slot == rank->thread_count)
        rank->threads = must_resize(rank->threads, ++rank->thread_count, sizeof *rank->threads);
    rank->threads[slot] = (struct thread){.tid = tid, .record = -1};
    return &rank->threads[slot];
}

void rank_read_mappings(struct rank *rank)
{
    rank->process.next_reading = 0;
    process_refresh(&rank->process);
    rank->next_mappings = now() + pace_interval(MAPPINGS_INTERVAL);
}

void rank_read_threads(struct rank *rank)
{
    static struct mpitrace_table_thread records[MPITRACE_MAX_THREADS];
    struct table_head head;
    if (!read_head(rank->table, &head))
        return;
    rank->head = head;
    struct mpitrace_section section = find_section(&head, MPITRACE_SECTION_THREADS);
    if (section.count > MPITRACE_MAX_THREADS ||
        !read_elements(rank->table, section, 0, section.count, records, sizeof *records))
        return;
    EACH_THREAD (rank, thread)
        if (thread->record >= 0 && our_tid(rank, records[thread->record].record.tid) != thread->tid)
            drop_thread(rank, thread);
    for (int i = 0; i < (int)section.count; i++) {
        const struct mpitrace_thread *record = &records[i].record;
        pid_t tid = our_tid(rank, record->tid);
        struct thread *thread = find_thread(rank, tid);
        if (!tid || (!thread && !(thread = add_thread(rank, tid))))
            continue;
        thread->record = i;
        thread->depth = record->depth;
        thread->call = record->frames[0];
        rank->has_begun |= record->frames[0].entered_at && (!record->depth || record->mpi_ns);
    }
    if (rank->has_begun && now() >= rank->next_mappings)
        rank_read_mappings(rank);
}

void rank_list_threads(struct rank *rank)
{
    pid_t tids[MAX_THREADS];
    size_t count = process_threads(&rank->process, tids);
    EACH_THREAD (rank, thread) {
        size_t i = 0;
        while (i < count && tids[i] != thread->tid)
            i++;
        /* The last stacks of a rank that has just been killed must stay. */
        if (count && i == count)
            drop_thread(rank, thread);
    }
    for (size_t i = 0; i < count; i++)
        if (!find_thread(rank, tids[i]))
            add_thread(rank, tids[i]);
}

bool rank_thread_is_unmoved(const struct rank *rank, const struct thread *thread)
{
    struct mpitrace_thread record;
    return thread->record < 0 ||
           (read_elements(rank->table, find_section(&rank->head, MPITRACE_SECTION_THREADS),
                          (uint64_t)thread->record, 1, &record, sizeof record) &&
            !record.depth == !thread->depth &&
            record.frames[0].entered_at == thread->call.entered_at);
}

bool rank_thread_is_in_mpi(const struct rank *rank, const struct thread *thread)
{
    struct mpitrace_thread record;
    return thread->record >= 0 &&
           read_elements(rank->table, find_section(&rank->head, MPITRACE_SECTION_THREADS),
                         (uint64_t)thread->record, 1, &record, sizeof record) &&
           record.depth;
}

enum function_class rank_function_class(struct rank *rank, uint32_t function)
{
    struct mpitrace_section functions = find_section(&rank->head, MPITRACE_SECTION_FUNCTIONS);
    struct mpitrace_table_function read;
    if (function >= functions.count || function >= MPITRACE_MAX_FUNCTIONS)
        return FUNCTION_UNKNOWN;
    uint8_t *class = &rank->function_classes[function];
    if (!*class && read_elements(rank->table, functions, function, 1, &read, sizeof read)) {
        const char *name = (const char *)read.name;
        read.name[sizeof read.name - 1] = '\0';
        *class = strcmp(name, "MPI_Finalize") == 0 ? FUNCTION_FINALIZE : FUNCTION_PLAIN;
        if (is_poll_name(name))
            *class = FUNCTION_POLL;
    }
    return *class;
}

struct live_stack *rank_live_stack(const struct rank *rank, const struct thread *thread)
{
    static struct live_stack live;
    live.tid = thread->tid;
    live.memory = rank->process.memory;
    live.reads = 0;
    live.was_used = false;
    return &live;
}

bool rank_peek(struct rank *rank, const struct thread *thread, struct walk *walk, bool weaves)
{
    struct capture capture;
    if (!peek_capture(walk, &(struct blocked_call){0}, &rank->process, thread->tid, &capture) ||
        !capture.stack_bytes)
        return false;
    if (weaves)
        weave_python(walk, &rank->process, thread->tid, &capture);
    return true;
}

bool rank_walk_python(struct rank *rank, const struct thread *thread, struct walk *walk)
{
    static struct walk python;
    python.count = 0;
    python.end = WALK_LOST;
    if (!weave_python(&python, &rank->process, thread->tid, NULL))
        return false;
    *walk = python;
    walk->end = WALK_COMPLETE;
    return true;
}

void rank_note_sampling(struct rank *rank)
{
    char times[96];
    struct mpitrace_sampling *sampling = &rank->sampling;
    if (thread_file(rank->process.pid, rank->process.pid, "schedstat", times, sizeof times))
        sampling->waited_ns = strtoull(times + strcspn(times, " "), NULL, 10);
    sampling->until = table_timestamp(&rank->head.header);
    sampling->flags &= ~(uint64_t)MPITRACE_SAMPLING_PYTHON_UNREAD;
    if (python_is_unreadable(&rank->process))
        sampling->flags |= MPITRACE_SAMPLING_PYTHON_UNREAD;
    store_sampling(&rank->store, sampling);
    phases_note_totals(rank);
    rank->next_note = now() + (NOTE_INTERVAL << pace_slowdown / 2);
}

uint32_t rank_store_walk(struct rank *rank, const struct walk *walk)
{
    static struct observation seen;
    if (!walk->count)
        return 0;
    observation_init(&seen, walk, &(struct activity){.known = true, .program_frame = 0});
    return store_stack(&rank->store, &rank->process, 0, seen.places, seen.path.count);
}
