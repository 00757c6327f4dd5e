/* SPDX-License-Identifier: Apache-2.0 */
#include "copy.h"

#include <stdlib.h>
#include <string.h>

static bool copy_section(int file, struct mpitrace_section *section, struct table_head *copy,
                         size_t *used)
{
    if (!read_elements(file, *section, 0, section->count, (char *)copy + *used,
                       section->element_size))
        return false;
    section->offset = *used;
    *used += section->count * section->element_size;
    return true;
}

struct table_head *copy_table(int file)
{
    struct table_head head;
    struct table_head *copy = read_head(file, &head) ? malloc(packed_size(&head)) : NULL;
    if (!copy)
        return NULL;
    *copy = head;
    size_t used = sizeof head;
    bool is_whole = true;
    /* Sites before threads: a call that returns meanwhile is then missed, and not counted twice. */
    for (int i = 0; i < MPITRACE_MAX_SECTIONS && is_whole; i++)
        if (head.directory[i].kind == MPITRACE_SECTION_SITES)
            is_whole = copy_section(file, &copy->directory[i], copy, &used);
    for (int i = 0; i < MPITRACE_MAX_SECTIONS && is_whole; i++)
        if (head.directory[i].kind && head.directory[i].kind != MPITRACE_SECTION_SITES)
            is_whole = copy_section(file, &copy->directory[i], copy, &used);
    if (is_whole)
        return copy;
    free(copy);
    return NULL;
}

static bool is_outside_mpi(int file, struct mpitrace_section threads)
{
    for (uint64_t i = 0; i < threads.count; i++) {
        struct mpitrace_thread thread;
        if (!read_elements(file, threads, i, 1, &thread, sizeof thread) || thread.depth)
            return false;
    }
    return true;
}

static bool is_named(const struct mpitrace_table_function *function, const char *name)
{
    return strncmp((const char *)function->name, name, sizeof function->name) == 0;
}

bool has_finalized(int file)
{
    struct table_head head;
    if (!read_head(file, &head))
        return false;
    struct mpitrace_section functions = find_section(&head, MPITRACE_SECTION_FUNCTIONS);
    struct mpitrace_section threads = find_section(&head, MPITRACE_SECTION_THREADS);
    struct mpitrace_section sites = find_section(&head, MPITRACE_SECTION_SITES);
    if (threads.count > MPITRACE_MAX_THREADS || sites.count > MPITRACE_MAX_SITES)
        return false;
    uint64_t initialized = 0;
    uint64_t finalized = 0;
    for (uint64_t i = 0; i < sites.count; i++) {
        struct mpitrace_site site;
        struct mpitrace_table_function function;
        if (!read_elements(file, sites, i, 1, &site, sizeof site) ||
            site.function >= functions.count ||
            !read_elements(file, functions, site.function, 1, &function, sizeof function))
            return false;
        if (is_named(&function, "MPI_Init") || is_named(&function, "MPI_Init_thread") ||
            is_named(&function, "MPI_Session_init"))
            initialized += site.calls;
        if (is_named(&function, "MPI_Finalize") || is_named(&function, "MPI_Session_finalize"))
            finalized += site.calls;
    }
    return finalized >= initialized && !find_section(&head, MPITRACE_SECTION_FAILURES).count &&
           is_outside_mpi(file, threads);
}

static uint64_t word_at(const struct table_head *copy, size_t index)
{
    uint64_t word;
    memcpy(&word, (const char *)copy + index * sizeof word, sizeof word);
    return word;
}

bool write_copy(const struct table_head *copy, bool is_running, FILE *stream)
{
    struct mpitrace_table_copy entry = {
        .magic = MPITRACE_COPY_MAGIC,
        .id = copy->header.id,
        .saved_timestamp = copy->header.saved.timestamp,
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
