/* The objects that the rank has loaded, and which of them are components of its MPI library.
 * For preload.c alone, in the callbacks of one layer. */
#ifndef MPITRACE_LOADED_H
#define MPITRACE_LOADED_H

#include "../components/components.h"
#include "image.h"
#include "interpose.h"

#include <errno.h>
#include <stdlib.h>

struct loaded {
    struct loaded *next;
    const struct interpose_object *object;
    bool is_read, is_component;
    char *real_path;
    struct evidence evidence;
};

static struct loaded *all_loaded;
static size_t loaded_count;
/* Nothing is read until a library other than the MPI refers to an MPI function. */
static bool components_are_known;

static inline void remember_loaded(const struct interpose_object *object)
{
    struct loaded *loaded = malloc(sizeof *loaded);
    if (!loaded)
        return;
    *loaded = (struct loaded){.next = all_loaded, .object = object};
    all_loaded = loaded;
    loaded_count++;
    components_are_known = false;
}

static inline void forget_loaded(const struct interpose_object *object)
{
    struct loaded **link = &all_loaded;
    while (*link && (*link)->object != object)
        link = &(*link)->next;
    struct loaded *gone = *link;
    if (!gone)
        return;
    *link = gone->next;
    loaded_count--;
    components_are_known = false;
    free(gone->real_path);
    free(gone);
}

static inline struct dynamic_tables tables_of(const struct interpose_object *object)
{
    const struct image *image = interpose_image(object);
    struct dynamic_tables tables = {.symbols = (const char *)image->symbols,
                                    .entries = (const char *)image->dynamic,
                                    .strings = image->strings,
                                    .symbol_bytes = image_symbol_count(image) * sizeof(Elf64_Sym),
                                    .string_bytes = image->string_bytes};
    for (const Elf64_Dyn *entry = image->dynamic; entry && entry->d_tag != DT_NULL; entry++)
        tables.entry_bytes += sizeof *entry;
    return tables;
}

static inline void read_loaded(struct loaded *loaded)
{
    const char *path = loaded->object->map->l_name;
    struct dynamic_tables tables = tables_of(loaded->object);
    read_evidence(&loaded->evidence, &tables, path, !*path);
    /*
     * find_components compares the folders of the program and of files that use MPI. Resolve their
     * links, as /proc/PID/maps does for the other callers.
     */
    if (!*path || loaded->evidence.uses_mpi)
        loaded->real_path = realpath(*path ? path : "/proc/self/exe", NULL);
    loaded->is_read = true;
}

static inline void update_components(void)
{
    struct loaded_file *files = calloc(loaded_count + 1, sizeof *files), *file = files;
    if (!files)
        return;
    for (struct loaded *each = all_loaded; each; each = each->next, file++) {
        if (!each->is_read)
            read_loaded(each);
        file->evidence = &each->evidence;
        file->path = each->real_path ? each->real_path : each->object->map->l_name;
    }
    find_components(files, (size_t)(file - files));
    file = files;
    for (struct loaded *each = all_loaded; each; each = each->next, file++)
        each->is_component = file->is_component;
    free(files);
    components_are_known = true;
}

static inline const struct loaded *find_loaded(const struct interpose_object *object)
{
    int saved_errno = errno;
    if (!components_are_known)
        update_components();
    errno = saved_errno;
    const struct loaded *loaded = all_loaded;
    while (loaded && loaded->object != object)
        loaded = loaded->next;
    return loaded;
}

static inline bool is_component(const struct interpose_object *object)
{
    const struct loaded *loaded = find_loaded(object);
    return loaded && loaded->is_component;
}

#endif
