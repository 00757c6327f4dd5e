/* SPDX-License-Identifier: Apache-2.0 */
#include "copy.h"

#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define ARRAY(member, type, limit)                                                                 \
    {                                                                                              \
        offsetof(struct mpitrace_table, member), sizeof(struct type), limit                        \
    }

/* Sites before threads: a call that returns meanwhile is then missed, and not counted twice. */
static const struct {
    size_t header_offset;
    size_t element_size;
    size_t capacity;
} arrays[] = {
    ARRAY(sites, mpitrace_site, MPITRACE_MAX_SITES),
    ARRAY(threads, mpitrace_table_thread, MPITRACE_MAX_THREADS),
    ARRAY(waits, mpitrace_table_waits, MPITRACE_MAX_THREADS),
    ARRAY(payloads, mpitrace_payload, MPITRACE_MAX_SITES),
    ARRAY(peers, mpitrace_peer, MPITRACE_MAX_PEERS),
    ARRAY(modules, mpitrace_table_module, MPITRACE_MAX_MODULES),
    ARRAY(functions, mpitrace_table_function, MPITRACE_MAX_FUNCTIONS),
};
#define ARRAY_COUNT (sizeof arrays / sizeof *arrays)

static struct mpitrace_table_array *listed(const struct mpitrace_table *header, size_t array)
{
    return (struct mpitrace_table_array *)((char *)header + arrays[array].header_offset);
}

/* Zero if the header claims too much. */
static size_t packed_size(const struct mpitrace_table *header)
{
    size_t size = sizeof *header;
    for (size_t i = 0; i < ARRAY_COUNT; i++) {
        if (listed(header, i)->count > arrays[i].capacity)
            return 0;
        size += listed(header, i)->count * arrays[i].element_size;
    }
    return size;
}

struct mpitrace_table *copy_table(int file)
{
    struct mpitrace_table header;
    if (pread(file, &header, sizeof header, 0) != sizeof header ||
        header.magic != MPITRACE_TABLE_MAGIC || header.version != MPITRACE_TABLE_VERSION)
        return NULL;
    size_t size = packed_size(&header);
    struct mpitrace_table *copy = size ? malloc(size) : NULL;
    if (!copy)
        return NULL;
    *copy = header;
    size_t offset = sizeof header;
    for (size_t i = 0; i < ARRAY_COUNT; i++) {
        struct mpitrace_table_array *array = listed(copy, i);
        size_t bytes = array->count * arrays[i].element_size;
        if (pread(file, (char *)copy + offset, bytes, (off_t)array->offset) != (ssize_t)bytes) {
            free(copy);
            return NULL;
        }
        array->offset = offset;
        offset += bytes;
    }
    return copy;
}

static uint64_t count_calls(const struct mpitrace_table *copy, const char *name)
{
    const struct mpitrace_site *sites = (const void *)((const char *)copy + copy->sites.offset);
    const struct mpitrace_table_function *functions =
        (const void *)((const char *)copy + copy->functions.offset);
    uint64_t calls = 0;
    for (uint64_t i = 0; i < copy->sites.count; i++)
        if (sites[i].function < copy->functions.count &&
            strncmp((const char *)functions[sites[i].function].name, name, sizeof *functions) == 0)
            calls += sites[i].calls;
    return calls;
}

bool has_finalized(const struct mpitrace_table *copy)
{
    const struct mpitrace_table_thread *threads =
        (const void *)((const char *)copy + copy->threads.offset);
    for (uint64_t i = 0; i < copy->threads.count; i++)
        if (threads[i].record.depth)
            return false;
    return count_calls(copy, "MPI_Finalize") + count_calls(copy, "MPI_Session_finalize") >=
           count_calls(copy, "MPI_Init") + count_calls(copy, "MPI_Init_thread") +
               count_calls(copy, "MPI_Session_init");
}

static uint64_t word_at(const struct mpitrace_table *copy, size_t index)
{
    uint64_t word;
    memcpy(&word, (const char *)copy + index * sizeof word, sizeof word);
    return word;
}

bool write_copy(const struct mpitrace_table *copy, bool is_running, FILE *stream)
{
    struct mpitrace_table_copy entry = {
        .magic = MPITRACE_COPY_MAGIC,
        .id = copy->id,
        .saved_timestamp = copy->saved.timestamp,
        .is_running = is_running,
        .words = packed_size(copy) / sizeof(uint64_t),
    };
    size_t bit_words = (entry.words + 63) / 64;
    uint64_t *packed = calloc(bit_words + entry.words + 1, sizeof *packed);
    if (!packed)
        return false;
    for (size_t i = 0; i < entry.words; i++) {
        if (!word_at(copy, i))
            continue;
        packed[i / 64] |= 1ULL << (i % 64);
        packed[bit_words + entry.nonzero_words++] = word_at(copy, i);
    }
    bool is_written = fwrite(&entry, sizeof entry, 1, stream) &&
                      fwrite(packed, (bit_words + entry.nonzero_words) * sizeof *packed, 1, stream);
    free(packed);
    return is_written;
}
