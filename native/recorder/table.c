/* SPDX-License-Identifier: Apache-2.0 */
#include "table.h"

#include "clock.h"
#include "ending/failures.h"
#include "hooks.h"
#include "identity.h"
#include "samples.h"
#include "saving.h"
#include "shm.h"
#include "system.h"
#include "trace.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/uio.h>
#include <unistd.h>

/*
 * Allocated for each section at the start, so that an ordinary job fits even if /dev/shm fills up.
 */
#define FIRST_BYTES (8 * PAGE_BYTES)

/* The header and the directory. */
#define HEAD_BYTES (2 * PAGE_BYTES)
#define DIRECTORY_BYTES (MPITRACE_MAX_SECTIONS * sizeof(struct mpitrace_section))

_Static_assert(sizeof(struct mpitrace_table) == 4048, "the header is the same in all versions");
_Static_assert(sizeof(struct mpitrace_table) + DIRECTORY_BYTES <= HEAD_BYTES, "the head fits");
_Static_assert(SECTION_COUNT <= MPITRACE_MAX_SECTIONS, "the directory lists every section");

struct mpitrace_table *mpitrace_table;

enum presence { ALWAYS, MESSAGES, OPTIONAL, RARE, SAMPLED };

static struct {
    const uint32_t kind;
    const uint32_t element_size;
    const size_t capacity;
    const enum presence presence;
    size_t offset; /* 0 if the table lacks this section */
    size_t committed;
} sections[SECTION_COUNT] = {
#define SECTION(name, kind, element, capacity, presence, version_1_size)                           \
    {kind, sizeof(struct element), capacity, presence, 0, 0},
#include "sections.def"
#undef SECTION
};

#define SECTION(name, kind, element, capacity, presence, version_1_size)                           \
    _Static_assert((presence) > OPTIONAL || (capacity) * sizeof(struct element) >= FIRST_BYTES,    \
                   "committing a page writes to it, so it must be the section's own");
#include "sections.def"
#undef SECTION

static size_t table_size;
static char folder[PATH_MAX];
static bool is_in_folder;

static void place_sections(bool is_sampled)
{
    table_size = HEAD_BYTES;
    for (int i = 0; i < SECTION_COUNT; i++) {
        if ((sections[i].presence == MESSAGES && !mpitrace_reads_messages()) ||
            (sections[i].presence == SAMPLED && !is_sampled))
            continue;
        sections[i].offset = table_size;
        table_size += sections[i].capacity * sections[i].element_size;
        table_size = (table_size + PAGE_BYTES - 1) & ~(PAGE_BYTES - 1);
    }
}

static void fill_directory(struct mpitrace_section *directory)
{
    for (int i = 0; i < SECTION_COUNT; i++)
        if (sections[i].offset)
            directory[i] = (struct mpitrace_section){.kind = sections[i].kind,
                                                     .element_size = sections[i].element_size,
                                                     .offset = sections[i].offset};
}

static bool commit(char *table, enum table_section section, size_t bytes)
{
    for (; sections[section].committed < bytes; sections[section].committed += PAGE_BYTES)
        if (!mpitrace_commit(table + sections[section].offset + sections[section].committed))
            return false;
    return true;
}

static void *map_shared(uint64_t id)
{
    char *table = mpitrace_shm_create(id, table_size);
    if (!table)
        return NULL;
    bool has_room = mpitrace_commit(table) && mpitrace_commit(table + PAGE_BYTES);
    for (int i = 0; i < SECTION_COUNT; i++)
        if (has_room && sections[i].offset && sections[i].presence <= OPTIONAL)
            has_room = commit(table, i, FIRST_BYTES) || sections[i].presence == OPTIONAL;
    if (has_room)
        return table;
    munmap(table, table_size);
    mpitrace_shm_remove();
    errno = ENOSPC;
    return NULL;
}

/* Locked like a table in /dev/shm, so that a helper process can read it and see the rank end. */
static void *map_memory_file(int *helper_file)
{
    int file = mpitrace_create_memory("mpitrace-table", table_size);
    if (file < 0)
        return MAP_FAILED;
    void *table = MAP_FAILED;
    if (flock(file, LOCK_EX | LOCK_NB) == 0)
        table = mmap(NULL, table_size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    if (table != MAP_FAILED)
        *helper_file = open(path, O_RDWR | O_CLOEXEC);
    close(file);
    return table;
}

static struct mpitrace_table *map_private(int *helper_file)
{
    /* With a folder, the report warns once for all ranks. A trace needs no live figures. */
    const char *trace_writer = secure_getenv("MPITRACE_TRACE_WRITER");
    if (!folder[0] && !(trace_writer && trace_writer[0]))
        mpitrace_warn("create a table in", SHM_FOLDER, "This rank has no live figures.");
    struct mpitrace_table *table = map_memory_file(helper_file);
    if (table == MAP_FAILED)
        table = mmap(NULL, table_size, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (table == MAP_FAILED)
        return NULL;
    table->flags = MPITRACE_TABLE_PRIVATE;
    return table;
}

bool mpitrace_table_create(void)
{
    const char *chosen = secure_getenv("MPITRACE_OUTPUT_DIR");
    snprintf(folder, sizeof folder, "%s", chosen ? chosen : "");
    /* MPITRACE_OUTPUT_DIR set but empty turns saving off. Unset, it means the default folder. */
    bool is_kept = !chosen || chosen[0];
    place_sections(is_kept && mpitrace_wants_paths());
    mpitrace_clock_init();
    uint64_t id = mpitrace_moment().unix_ns ^ ((uint64_t)getpid() << 40);
    ssize_t random_bytes = getrandom(&id, sizeof id, GRND_NONBLOCK);
    (void)random_bytes;

    struct mpitrace_table *table = map_shared(id);
    int helper_file = table ? mpitrace_shm_open() : -1;
    if (!table && !(table = map_private(&helper_file)))
        return false;
    /* A huge page for each section would cost megabytes. */
    madvise(table, table_size, MADV_NOHUGEPAGE);
    madvise(table, table_size, MADV_DONTDUMP);
    table->version = MPITRACE_TABLE_VERSION;
    table->flags |= mpitrace_clock.is_counter ? MPITRACE_TABLE_COUNTER_CLOCK : 0;
    table->flags |= mpitrace_functions_chosen() ? MPITRACE_TABLE_CHOSEN : 0;
    table->flags |= mpitrace_reads_messages() ? MPITRACE_TABLE_MESSAGES : 0;
    table->flags |= is_kept ? MPITRACE_TABLE_KEPT : 0;
    table->id = id;
    table->tick_ns_q32 = mpitrace_clock.tick_ns_q32;
    table->clock_read_ps = mpitrace_clock_read_ps();
    fill_directory(mpitrace_directory(table));
    mpitrace_describe_process(table);
    table->started = mpitrace_moment();
    __atomic_store_n(&table->magic, MPITRACE_TABLE_MAGIC, __ATOMIC_RELEASE);
    mpitrace_trace_start(helper_file);
    mpitrace_table = table;
    mpitrace_watch_ending();
    if (helper_file >= 0) {
        if (is_kept)
            mpitrace_saver_join(table, helper_file, folder);
        close(helper_file);
    }
    return true;
}

static void note_missing_hooks(void)
{
    if (!mpitrace_hooks_incomplete)
        return;
    mpitrace_table->flags |= MPITRACE_TABLE_UNHOOKED;
    memcpy(mpitrace_table->unhooked, mpitrace_unhooked_names, sizeof mpitrace_table->unhooked);
}

void *mpitrace_elements(enum table_section section)
{
    return (char *)mpitrace_table + sections[section].offset;
}

void *mpitrace_append(enum table_section section, const void *element)
{
    note_missing_hooks();
    uint64_t *count = &mpitrace_directory(mpitrace_table)[section].count;
    size_t size = sections[section].element_size;
    if (!sections[section].offset || *count >= sections[section].capacity ||
        !commit((char *)mpitrace_table, section, (*count + 1) * size))
        return NULL;
    void *copy = memcpy((char *)mpitrace_elements(section) + *count * size, element, size);
    __atomic_store_n(count, *count + 1, __ATOMIC_RELEASE);
    return copy;
}

static bool write_packed(const char *path)
{
    static struct mpitrace_section directory[MPITRACE_MAX_SECTIONS];
    fill_directory(directory);
    struct iovec parts[2 + SECTION_COUNT] = {{mpitrace_table, sizeof *mpitrace_table},
                                             {directory, sizeof directory}};
    size_t size = sizeof *mpitrace_table + sizeof directory;
    for (int i = 0; i < SECTION_COUNT; i++) {
        directory[i].offset = size;
        directory[i].count = mpitrace_count(i);
        parts[2 + i] =
            (struct iovec){mpitrace_elements(i), directory[i].count * directory[i].element_size};
        size += parts[2 + i].iov_len;
    }
    if (!mpitrace_may_write(size))
        return false;
    int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0)
        return false;
    errno = ENOSPC; /* what a short write means */
    bool is_whole = writev(file, parts, 2 + SECTION_COUNT) == (ssize_t)size;
    return close(file) == 0 && is_whole;
}

static uint64_t count_calls(void)
{
    const struct mpitrace_site *sites = mpitrace_elements(SITES);
    uint64_t calls = 0;
    for (uint64_t i = 0; i < mpitrace_count(SITES); i++)
        calls += sites[i].calls;
    return calls;
}

void mpitrace_table_save(void)
{
    static uint64_t saved_events;
    static char draft[PATH_MAX + NAME_MAX];
    static char path[PATH_MAX + NAME_MAX];

    uint64_t events = count_calls() + mpitrace_count(FAILURES);
    if (events == saved_events)
        return;
    saved_events = events;
    note_missing_hooks();
    mpitrace_table->saved = mpitrace_moment();
    if (!folder[0])
        return;
    mpitrace_saver_flush();
    snprintf(draft, sizeof draft, "%s/.%s", folder, mpitrace_shm_name());
    snprintf(path, sizeof path, "%s/%s.table", folder, mpitrace_shm_name());
    is_in_folder = write_packed(draft) && rename(draft, path) == 0;
    if (is_in_folder)
        return;
    int cause = errno;
    unlink(draft);
    if (!(mpitrace_table->flags & MPITRACE_TABLE_PRIVATE) && mpitrace_shm_is_collected())
        return;
    errno = cause;
    mpitrace_warn("write to", folder,
                  mpitrace_has_saver() ? "This rank goes to ~/.local/state/mpitrace instead."
                                       : "This rank will be missing from the profile.");
}

void mpitrace_table_retire(void)
{
    mpitrace_saver_leave(mpitrace_table, is_in_folder);
    if (!mpitrace_shm_is_collected())
        mpitrace_shm_remove();
}

void mpitrace_table_unmap(void)
{
    if (mpitrace_table)
        munmap(mpitrace_table, table_size);
    mpitrace_table = NULL;
}
