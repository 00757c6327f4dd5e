/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Empties one rank's ring into its spool: mpitrace-trace-writer FOLDER RING_FD TABLE_FD
 *
 * The recorder starts it with every signal blocked, and it ends once the rank has. Being a process
 * of its own, it takes the waits for the disk, and can tell what a killed rank was doing.
 */
#include "helper.h"
#include "sections.h"
#include "spool.h"

#include <errno.h>
#include <fcntl.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define POLL_NS 10000000
#define HEARTBEAT_NS 250000000
#define CHUNK_CALLS (MPITRACE_CHUNK_MAX_BYTES / sizeof(struct mpitrace_trace_call))

_Static_assert(MPITRACE_MAX_THREADS * sizeof(struct mpitrace_trace_frame) * MPITRACE_MAX_DEPTH <=
                   MPITRACE_CHUNK_MAX_BYTES,
               "the calls in flight fit one chunk");

static struct mpitrace_trace_ring *ring;
static int table_file;
static struct table_head table;
static uint64_t unix_offset;
static uint64_t until;
static uint64_t discarded;

static _Noreturn void give_up(void)
{
    ring->write_errno = errno;
    __atomic_store_n(&ring->is_closed, 1, __ATOMIC_RELAXED);
    __atomic_store_n(&ring->is_flushed, 1, __ATOMIC_RELEASE);
    spool_close();
    _exit(1);
}

static uint64_t unix_ns(void)
{
    return read_clock(CLOCK_REALTIME);
}

static uint64_t timestamp(void)
{
    return table_timestamp(&table.header);
}

struct moment {
    uint64_t other;
    uint64_t monotonic_ns;
};

/* Reads both clocks at one moment. Any try may be interrupted, so it keeps the quickest. */
static struct moment compare_clock(uint64_t (*other)(void))
{
    struct moment best = {0};
    uint64_t narrowest = UINT64_MAX;
    for (int i = 0; i < 8; i++) {
        uint64_t before = other();
        uint64_t monotonic_ns = read_clock(CLOCK_MONOTONIC);
        uint64_t width = other() - before;
        if (width <= narrowest) {
            narrowest = width;
            best = (struct moment){before + width / 2, monotonic_ns};
        }
    }
    return best;
}

/* Unix time runs on from the start by the monotonic clock, so that setting the date harms none. */
static void write_chunk(uint16_t kind, const void *data, size_t bytes)
{
    struct moment now = compare_clock(timestamp);
    struct mpitrace_chunk chunk = {
        .version = MPITRACE_TRACE_VERSION,
        .kind = kind,
        .bytes = bytes,
        .timestamp = now.other,
        .unix_ns = now.monotonic_ns + unix_offset,
        .until = until,
        .lost =
            __atomic_load_n(&ring->lost, __ATOMIC_RELAXED) + discarded + table.header.dropped_calls,
        .table_flags = table.header.flags,
    };
    if (!spool_write(&chunk, data))
        give_up();
}

static void refresh_head(void)
{
    errno = EIO;
    if (!read_head(table_file, &table))
        give_up();
}

static void read_section(struct mpitrace_section section, uint64_t first, uint64_t count,
                         void *elements, size_t size)
{
    errno = EIO;
    if (!read_elements(table_file, section, first, count, elements, size))
        give_up();
}

static void copy_elements(uint16_t chunk_kind, uint32_t section_kind, size_t size, uint64_t *copied)
{
    static char elements[MPITRACE_CHUNK_MAX_BYTES];
    struct mpitrace_section section = find_section(&table, section_kind);
    while (*copied < section.count) {
        uint64_t count = section.count - *copied;
        if (count > sizeof elements / size)
            count = sizeof elements / size;
        read_section(section, *copied, count, elements, size);
        write_chunk(chunk_kind, elements, count * size);
        *copied += count;
    }
}

/* Writes the functions, modules and sites that are new, since calls refer to them by index. */
static void write_names(void)
{
    static uint64_t functions;
    static uint64_t modules;
    static uint64_t sites;
    /* A site is added after its function and its module, so its count is read before theirs. */
    refresh_head();
    struct mpitrace_section all_sites = find_section(&table, MPITRACE_SECTION_SITES);
    refresh_head();
    copy_elements(MPITRACE_CHUNK_FUNCTIONS, MPITRACE_SECTION_FUNCTIONS,
                  sizeof(struct mpitrace_table_function), &functions);
    copy_elements(MPITRACE_CHUNK_MODULES, MPITRACE_SECTION_MODULES,
                  sizeof(struct mpitrace_table_module), &modules);
    static struct mpitrace_trace_site added[256];
    while (sites < all_sites.count) {
        size_t count = 0;
        for (; sites < all_sites.count && count < sizeof added / sizeof *added; sites++) {
            struct mpitrace_site site;
            read_section(all_sites, sites, 1, &site, sizeof site);
            added[count++] = (struct mpitrace_trace_site){site.return_address, site.function};
        }
        write_chunk(MPITRACE_CHUNK_SITES, added, count * sizeof *added);
    }
}

static void write_calls_in_flight(void)
{
    static struct mpitrace_table_thread copies[2][MPITRACE_MAX_THREADS];
    static struct mpitrace_trace_frame frames[MPITRACE_MAX_THREADS * MPITRACE_MAX_DEPTH];
    refresh_head();
    struct mpitrace_section section = find_section(&table, MPITRACE_SECTION_THREADS);
    size_t threads = section.count < MPITRACE_MAX_THREADS ? section.count : MPITRACE_MAX_THREADS;
    /* A frame that is being filled in differs between two copies. */
    for (int copy = 0; copy < 2; copy++)
        read_section(section, 0, threads, copies[copy], sizeof **copies);
    size_t count = 0;
    for (size_t i = 0; i < threads; i++) {
        const struct mpitrace_thread *first = &copies[0][i].record;
        const struct mpitrace_thread *second = &copies[1][i].record;
        for (uint32_t level = 0;
             level < MPITRACE_MAX_DEPTH && level < first->depth && level < second->depth; level++) {
            const struct mpitrace_frame *frame = &first->frames[level];
            /* The function is UINT32_MAX once a fiber's call has returned on another thread. */
            if (frame->function != UINT32_MAX &&
                memcmp(frame, &second->frames[level], sizeof *frame) == 0)
                frames[count++] = (struct mpitrace_trace_frame){
                    frame->entered_at, frame->return_address, frame->function, first->tid};
        }
    }
    write_names();
    write_chunk(MPITRACE_CHUNK_IN_FLIGHT, frames, count * sizeof *frames);
}

/* How many calls from `tail` on are filled in, and fit one chunk without wrapping around. */
static size_t ready_calls(uint64_t tail, uint64_t head)
{
    const struct mpitrace_trace_call *calls = &ring->calls[tail % MPITRACE_RING_CALLS];
    size_t count = 0;
    while (tail + count < head && count < CHUNK_CALLS &&
           tail % MPITRACE_RING_CALLS + count < MPITRACE_RING_CALLS &&
           __atomic_load_n(&calls[count].turn, __ATOMIC_ACQUIRE) == (uint32_t)(tail + count + 1))
        count++;
    return count;
}

static void write_calls(bool is_last)
{
    uint64_t started = timestamp();
    uint64_t head = __atomic_load_n(&ring->head, __ATOMIC_ACQUIRE);
    uint64_t tail = ring->tail;
    if (head - tail > MPITRACE_RING_CALLS) {
        errno = EBADMSG; /* The job has written over the ring. */
        give_up();
    }
    if (tail < head)
        write_names();
    while (tail < head) {
        const struct mpitrace_trace_call *calls = &ring->calls[tail % MPITRACE_RING_CALLS];
        size_t count = ready_calls(tail, head);
        if (!count && !is_last)
            return;
        if (count && spool_has_room()) {
            until = calls[count - 1].ended_at;
            write_chunk(MPITRACE_CHUNK_CALLS, calls, count * sizeof *calls);
        } else {
            /* With none ready, a thread was killed as it filled in its record. */
            count += !count;
            discarded += count;
        }
        tail += count;
        __atomic_store_n(&ring->tail, tail, __ATOMIC_RELEASE);
    }
    until = started;
}

static void follow(int ring_file)
{
    uint64_t next_heartbeat = 0;
    for (;;) {
        bool has_ended = flock(ring_file, LOCK_SH | LOCK_NB) == 0;
        bool is_exiting = __atomic_load_n(&ring->is_exiting, __ATOMIC_ACQUIRE);
        uint64_t now = read_clock(CLOCK_MONOTONIC);
        if (has_ended || (is_exiting && !ring->is_flushed) || now >= next_heartbeat) {
            next_heartbeat = now + HEARTBEAT_NS;
            bool is_last = has_ended || spool_is_stopped();
            /* First, so that a call which returns meanwhile is seen twice rather than never. */
            write_calls_in_flight();
            __atomic_store_n(&ring->is_closed, is_last, __ATOMIC_RELAXED);
            write_calls(is_last);
            write_chunk(is_last || is_exiting ? MPITRACE_CHUNK_WHOLE : MPITRACE_CHUNK_CALLS, NULL,
                        0);
            spool_publish();
            __atomic_store_n(&ring->is_flushed, is_last || is_exiting, __ATOMIC_RELEASE);
            if (is_last)
                return;
        } else if (__atomic_load_n(&ring->head, __ATOMIC_RELAXED) - ring->tail >= CHUNK_CALLS) {
            write_calls(false);
        }
        nanosleep(&(struct timespec){.tv_nsec = POLL_NS}, NULL);
    }
}

int main(int argc, char **argv)
{
    if (argc != 4) {
        fputs("This program is a part of `mpitrace trace`, which starts it.\n", stderr);
        return 2;
    }
    /*
     * Open the ring anew: the inherited descriptor shares the rank's lock, whose release we wait
     * for.
     */
    char path[64];
    snprintf(path, sizeof path, "/proc/self/fd/%s", argv[2]);
    int ring_file = open(path, O_RDWR | O_CLOEXEC);
    table_file = (int)strtol(argv[3], NULL, 10);
    close_all_but(ring_file, table_file);
    ring = mmap(NULL, sizeof *ring, PROT_READ | PROT_WRITE, MAP_SHARED, ring_file, 0);
    if (ring == MAP_FAILED)
        return 1;
    use_any_core();

    refresh_head();
    if (!spool_open(argv[1], table.header.id))
        give_up();
    struct moment start = compare_clock(unix_ns);
    unix_offset = start.other - start.monotonic_ns;
    until = table.header.started.timestamp;
    write_chunk(MPITRACE_CHUNK_TABLE, &table.header, sizeof table.header);
    follow(ring_file);
    spool_close();
    return 0;
}
