/* SPDX-License-Identifier: Apache-2.0 */
#include "sections.h"

#include <fnmatch.h>
#include <string.h>
#include <unistd.h>

/* `trace` meets such a table, live, in a static program that has an earlier recorder linked in. */
static void upgrade_version_1(struct table_head *head)
{
    static const uint32_t element_sizes[] = {
#define SECTION(name, kind, element, capacity, presence, version_1_size) [kind] = (version_1_size),
#include "sections.def"
#undef SECTION
    };
    memset(head->directory, 0, sizeof head->directory);
    for (uint32_t i = 0; i < MPITRACE_VERSION_1_SECTIONS; i++) {
        struct mpitrace_version_1_section old = head->header.version_1_sections[i];
        head->directory[i] =
            (struct mpitrace_section){i + 1, element_sizes[i + 1], old.offset, old.count};
    }
    head->header.version = MPITRACE_TABLE_VERSION;
}

bool read_head(int file, struct table_head *head)
{
    if (pread(file, head, sizeof *head, 0) != sizeof *head ||
        head->header.magic != MPITRACE_TABLE_MAGIC)
        return false;
    if (head->header.version == 1)
        upgrade_version_1(head);
    return head->header.version == MPITRACE_TABLE_VERSION && packed_size(head);
}

size_t packed_size(const struct table_head *head)
{
    size_t size = sizeof *head;
    for (int i = 0; i < MPITRACE_MAX_SECTIONS; i++) {
        const struct mpitrace_section *section = &head->directory[i];
        if (!section->kind)
            continue;
        if (!section->element_size || section->element_size % sizeof(uint64_t) ||
            section->count > (MPITRACE_MAX_TABLE_BYTES - size) / section->element_size)
            return 0;
        size += section->count * section->element_size;
    }
    return size;
}

struct mpitrace_section find_section(const struct table_head *head, uint32_t kind)
{
    for (int i = 0; i < MPITRACE_MAX_SECTIONS; i++)
        if (head->directory[i].kind == kind)
            return head->directory[i];
    return (struct mpitrace_section){0};
}

static bool read_all(int file, void *buffer, size_t bytes, uint64_t offset)
{
    return pread(file, buffer, bytes, (off_t)offset) == (ssize_t)bytes;
}

bool read_elements(int file, struct mpitrace_section section, uint64_t first, uint64_t count,
                   void *elements, size_t size)
{
    uint64_t offset = section.offset + first * section.element_size;
    if (section.element_size == size)
        return read_all(file, elements, count * size, offset);
    memset(elements, 0, count * size);
    size_t common = section.element_size < size ? section.element_size : size;
    for (uint64_t i = 0; i < count; i++)
        if (!read_all(file, (char *)elements + i * size, common, offset + i * section.element_size))
            return false;
    return true;
}

bool is_poll_name(const char *name)
{
    return fnmatch("MPI?(X)_@(Test?(all|any|some)|I?(m)probe|Win_test|Parrived|"
                   "Request_get_status*)",
                   name, FNM_EXTMATCH) == 0;
}
