/* SPDX-License-Identifier: Apache-2.0 */
#include "modules.h"

#include "table.h"

#include <limits.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* Static, like the recorder's other buffers, because the caller may be on a fiber's small stack. */
static struct mpitrace_table_module found;

static int describe_if_holder(struct dl_phdr_info *object, size_t size, void *address)
{
    (void)size;
    found = (struct mpitrace_table_module){.start = UINT64_MAX, .bias = object->dlpi_addr};
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        uint64_t start = object->dlpi_addr + segment->p_vaddr;
        if (segment->p_type != PT_LOAD)
            continue;
        if (start < found.start)
            found.start = start;
        if (start + segment->p_memsz > found.end)
            found.end = start + segment->p_memsz;
    }
    if (*(uintptr_t *)address < found.start || *(uintptr_t *)address >= found.end)
        return 0;

    static char resolved[PATH_MAX];
    const char *name = object->dlpi_name[0] ? object->dlpi_name : "/proc/self/exe";
    const char *path = realpath(name, resolved) ? resolved : object->dlpi_name;
    memcpy(found.path, path, strnlen(path, sizeof found.path - 1));
    struct stat status;
    if (stat(name, &status) == 0) {
        found.size = status.st_size;
        found.modified_seconds = status.st_mtime;
    }
    return 1;
}

void mpitrace_note_module(uintptr_t address)
{
    const struct mpitrace_table_module *modules = mpitrace_elements(MODULES);
    for (uint64_t i = 0; i < mpitrace_count(MODULES); i++)
        if (modules[i].start <= address && address < modules[i].end)
            return;
    if (dl_iterate_phdr(describe_if_holder, &address))
        mpitrace_append(MODULES, &found);
}
