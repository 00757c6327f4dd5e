#include "objects.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>

#include "arch.h"
#include "loader.h"

struct object *objects;
unsigned long objects_epoch;

static unsigned long long loads_seen, unloads_seen;

struct update {
    struct object *unmatched; /* the old list, less what has been found again */
    struct object **tail;
    struct link_map *map;
    bool started, replaced, failed;
};

static struct object *take_unmatched(struct update *update, const struct link_map *map)
{
    for (struct object **link = &update->unmatched; *link; link = &(*link)->next) {
        struct object *object = *link;
        if (object->public.map == map && object->image.base == map->l_addr &&
            object->image.dynamic == map->l_ld) {
            *link = object->next;
            return object;
        }
    }
    return NULL;
}

static int visit(struct dl_phdr_info *info, size_t size, void *argument)
{
    static unsigned long order;
    (void)size;
    struct update *update = argument;
    if (!update->started) {
        if (info->dlpi_adds == loads_seen && info->dlpi_subs == unloads_seen)
            return 1;
        update->started = true;
        /* After both a load and an unload, a new object may have the address of an old one. */
        update->replaced = info->dlpi_adds != loads_seen && info->dlpi_subs != unloads_seen;
        loads_seen = info->dlpi_adds;
        unloads_seen = info->dlpi_subs;
        update->unmatched = objects;
        objects = NULL;
    }

    /* dl_iterate_phdr walks this same list, but tools replace it with one that adds or omits. */
    struct link_map *map = update->map;
    while (map && map->l_addr != info->dlpi_addr)
        map = map->l_next;
    if (!map)
        return 0;
    update->map = map->l_next;
    struct object *object = take_unmatched(update, map);
    bool known = object;
    if (!known) {
        object = calloc(1, sizeof *object);
        if (!object) {
            update->failed = true;
            return 0;
        }
        object->public = (struct interpose_object){.map = map, .order = order++};
    }
    if (!known || update->replaced) {
        image_init(&object->image, info);
        object->public.start = object->image.start;
        object->public.end = object->image.end;
        object->return_point = image_return_point(&object->image);
        object->interest_scanned = 0;
    }
    object->next = NULL;
    *update->tail = object;
    update->tail = &object->next;
    return 0;
}

bool objects_update(void (*dropping)(struct object *))
{
    struct update update = {.tail = &objects, .map = loader_self()};
    while (update.map->l_prev)
        update.map = update.map->l_prev;
    dl_iterate_phdr(visit, &update);
    objects_epoch += update.started;
    while (update.unmatched) {
        struct object *gone = update.unmatched;
        update.unmatched = gone->next;
        dropping(gone);
        free(gone);
    }
    return !update.failed;
}

struct object *objects_at(const void *address)
{
    for (struct object *object = objects; object; object = object->next)
        if ((uintptr_t)address >= object->image.start && (uintptr_t)address < object->image.end &&
            image_segment(&object->image, address, 0))
            return object;
    return NULL;
}

static bool is_plt_entry(const char *name, const void *address)
{
    const struct image *program = &objects->image;
    if ((uintptr_t)address < program->start || (uintptr_t)address >= program->end)
        return false;
    const Elf64_Sym *symbol = image_symbol(program, name);
    return symbol && symbol->st_shndx == SHN_UNDEF &&
           program->base + symbol->st_value == (uintptr_t)address;
}

static void *look_up(const struct object *referrer, const char *name, const char *version)
{
    void *found = loader_lookup(referrer->return_point, RTLD_DEFAULT, name, version);
    if (is_plt_entry(name, found))
        found = loader_lookup(objects->return_point, RTLD_NEXT, name, version);
    return found;
}

void *objects_resolve(const struct object *referrer, const Elf64_Sym *symbol)
{
    if (!referrer->return_point)
        return NULL;
    const char *name = referrer->image.strings + symbol->st_name;
    const char *version = image_version(&referrer->image, symbol);
    void *newest = look_up(referrer, name, NULL);
    const struct object *definer = objects_at(newest);

    /* Binding differs from dlsym and dlvsym in two ways. A definition with no version satisfies
     * a reference to any, and a reference with no version gets the oldest. */
    if (definer && version) {
        const Elf64_Sym *definition = image_symbol(&definer->image, name);
        if (definition && !image_version(&definer->image, definition))
            return newest;
    } else if (definer) {
        version = image_oldest_version(&definer->image, name);
    }
    return version ? look_up(referrer, name, version) : newest;
}

void *objects_past_plt(const char *name, void *address)
{
    if (!is_plt_entry(name, address))
        return address;
    return objects_resolve(objects, image_symbol(&objects->image, name));
}

/* The vDSO is passed over: nothing binds to it, and its functions do not set errno. */
static const struct object *first_definer(const char *name)
{
    uintptr_t vdso = getauxval(AT_SYSINFO_EHDR);
    for (const struct object *object = objects; object; object = object->next) {
        const Elf64_Sym *symbol = image_symbol(&object->image, name);
        if (symbol && symbol->st_shndx != SHN_UNDEF && object->image.start != vdso)
            return object;
    }
    return NULL;
}

void *objects_default_function(const char *name)
{
    const struct object *first = first_definer(name);
    if (!first)
        return NULL;
    /* Through the program's handle: RTLD_DEFAULT would keep the definer from being unloaded. */
    void *found = objects_past_plt(name, loader_lookup(NULL, objects->public.map, name, NULL));
    if (!found)
        found = image_definition(&first->image, name);
    return found && objects_is_function(name, found) ? found : NULL;
}

bool objects_is_function(const char *name, const void *address)
{
    /* An IFUNC, or another tool, may have given an address outside the defining object. */
    const struct object *holder = objects_at(address), *definer = holder;
    if (!definer || !image_symbol(&definer->image, name))
        definer = first_definer(name);
    const Elf64_Sym *symbol = definer ? image_symbol(&definer->image, name) : NULL;
    int type = symbol ? ELF64_ST_TYPE(symbol->st_info) : STT_NOTYPE;
    if (symbol && (symbol->st_other & arch_elf.odd_convention))
        return false;
    if (type == STT_NOTYPE)
        return holder && image_segment(&holder->image, address, PF_X);
    return type == STT_FUNC || type == STT_GNU_IFUNC;
}

const struct interpose_object *interpose_object_at(const void *address)
{
    const struct object *object = objects_at(address);
    return object ? &object->public : NULL;
}

void *interpose_definition(const struct interpose_object *object, const char *name)
{
    return image_definition(&((const struct object *)object)->image, name);
}

const struct image *interpose_image(const struct interpose_object *object)
{
    return &((const struct object *)object)->image;
}
