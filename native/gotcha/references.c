#include "references.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "arch.h"
#include "chains.h"
#include "probe.h"

/* Two tools that both take a slot back would otherwise overwrite each other for ever. */
enum { RECLAIM_LIMIT = 2 };

struct reference {
    struct reference *next;
    void **slot;
    const Elf64_Sym *symbol;
    struct chain *chain;
    uint32_t type;
    void *target; /* where it leads without us; NULL until it is adopted */
    void *seen;   /* what the slot held when we last left it */
    unsigned long revision, epoch;
    unsigned long buried_serial, newest_serial;
    unsigned times_covered;
};

static bool may_be_function(const Elf64_Sym *symbol)
{
    int type = ELF64_ST_TYPE(symbol->st_info);
    return (type == STT_FUNC || type == STT_GNU_IFUNC || type == STT_NOTYPE) &&
           !(symbol->st_other & arch_elf.odd_convention);
}

/* A library's variable that the main program refers to may have been moved into the program. */
static void **live_copy(const struct image *image, void **slot)
{
    const struct image *program = &objects->image;
    struct relocations table = program->relocations[0];
    for (const Elf64_Rela *copy = table.begin; image != program && copy < table.end; copy++) {
        if (ELF64_R_TYPE(copy->r_info) != arch_elf.copy)
            continue;
        const Elf64_Sym *moved = &program->symbols[ELF64_R_SYM(copy->r_info)];
        const Elf64_Sym *original = image_symbol(image, program->strings + moved->st_name);
        uintptr_t offset = original ? (uintptr_t)slot - image->base - original->st_value : 0;
        if (original && offset < original->st_size && offset < moved->st_size)
            return (void **)(program->base + copy->r_offset + offset);
    }
    return slot;
}

/* Fills in `found` if the relocation is a reference that a layer wants. */
static bool examine(const struct image *image, const Elf64_Rela *relocation,
                    struct reference *found)
{
    uint32_t type = ELF64_R_TYPE(relocation->r_info);
    if ((type != arch_elf.plt && type != arch_elf.got && type != arch_elf.pointer) ||
        relocation->r_addend || relocation->r_offset % sizeof(void *))
        return false;
    const Elf64_Sym *symbol = &image->symbols[ELF64_R_SYM(relocation->r_info)];
    if (!symbol->st_name || !may_be_function(symbol))
        return false;
    struct chain *chain = chains_find(image->strings + symbol->st_name);
    void **slot = (void **)(image->base + relocation->r_offset);
    if (!chain || !image_segment(image, (void *)slot, PF_W))
        return false;
    if (type == arch_elf.pointer)
        slot = live_copy(image, slot);
    *found = (struct reference){.slot = slot, .symbol = symbol, .chain = chain, .type = type};
    return true;
}

static void free_list(struct reference *reference)
{
    while (reference) {
        struct reference *next = reference->next;
        free(reference);
        reference = next;
    }
}

void references_free(struct object *object)
{
    free_list(object->references);
    object->references = NULL;
}

/* Names only ever become wanted, so the old list is a subsequence of the new one, unless this is
 * another file in the place of an unloaded one. */
static bool scan(struct object *object)
{
    struct reference *old = object->references, **tail = &object->references;
    bool complete = true;
    for (size_t i = 0; i < 2; i++) {
        struct relocations table = object->image.relocations[i];
        for (const Elf64_Rela *relocation = table.begin; relocation < table.end; relocation++) {
            struct reference found, *reference = old;
            if (!examine(&object->image, relocation, &found))
                continue;
            if (old && old->slot == found.slot && old->symbol == found.symbol &&
                old->chain == found.chain) {
                old = old->next;
            } else {
                reference = malloc(sizeof *reference);
                if (!reference) {
                    complete = false;
                    continue;
                }
                *reference = found;
            }
            *tail = reference;
            tail = &reference->next;
        }
    }
    *tail = NULL;
    free_list(old);
    return complete;
}

static bool is_in_relro(const struct image *image, void **slot)
{
    return (uintptr_t)slot >= image->relro_start && (uintptr_t)slot < image->relro_end;
}

/* Whether a variable still points to the function that it was initialized with. */
static bool holds_initial_value(const struct object *object, const struct reference *reference,
                                void *value)
{
    const char *name = reference->chain->name;
    if (is_in_relro(&object->image, reference->slot) ||
        objects_past_plt(name, value) == objects_resolve(object, reference->symbol))
        return true;
    /* This dlsym is as other tools have left it, so it knows what they put in such variables. */
    void *wrapped = arch_call_from(RTLD_DEFAULT, name, NULL, (void *)dlsym, object->return_point);
    (void)dlerror();
    return value == wrapped;
}

/* Learns where the reference leads, from a `value` that we did not write. False to leave it be. */
static bool adopt(const struct object *object, struct reference *reference, void *value)
{
    bool is_variable = reference->type == arch_elf.pointer;
    if (!value || (is_variable && !object->return_point))
        return false;
    if (reference->type == arch_elf.plt && image_is_lazy_stub(&object->image, value)) {
        reference->target = objects_resolve(object, reference->symbol);
        reference->buried_serial = 0;
        return reference->target;
    }
    if (!reference->target) {
        if (ELF64_ST_TYPE(reference->symbol->st_info) == STT_NOTYPE &&
            reference->type != arch_elf.plt && !objects_is_function(reference->chain->name, value))
            return false;
        if (is_variable && !holds_initial_value(object, reference, value))
            return false;
    } else if (value != reference->target) {
        if (value == objects_resolve(object, reference->symbol)) {
            reference->buried_serial = 0;
        } else if (is_variable) {
            return false;
        } else {
            reference->buried_serial = reference->newest_serial;
            reference->times_covered++;
        }
    }
    reference->target = value;
    return true;
}

/* A read-only page that has been made writable for the moment. */
struct window {
    char *page;
    size_t size;
};

static void close_window(struct window *window)
{
    if (window->page)
        mprotect(window->page, window->size, PROT_READ);
    window->page = NULL;
}

/* The page is probed, not assumed read-only: another tool may count on having left it writable. */
static bool open_window(struct window *window, void **slot)
{
    char *page = (char *)slot - (uintptr_t)slot % window->size;
    if (page == window->page || probe_writable((void *)slot))
        return true;
    close_window(window);
    if (mprotect(page, window->size, PROT_READ | PROT_WRITE) != 0)
        return false;
    window->page = page;
    return true;
}

static bool update(const struct object *object, struct reference *reference, struct window *window)
{
    struct chain *chain = reference->chain;
    void *value = __atomic_load_n(reference->slot, __ATOMIC_RELAXED);
    bool ours = reference->target && value == reference->seen;
    if (reference->revision == chain->revision &&
        (ours || (value == reference->seen && reference->epoch == objects_epoch)))
        return true;
    reference->revision = chain->revision;
    reference->epoch = objects_epoch;
    if (!ours) {
        bool adopted =
            (reference->target || chain_accepts(chain, object)) && adopt(object, reference, value);
        if (!adopted) {
            if (reference->target)
                reference->revision = 0; /* the program may yet put our address back */
            else
                reference->seen = value;
            return true;
        }
    }

    struct buried buried = {reference->buried_serial, reference->times_covered <= RECLAIM_LIMIT};
    void *route = (reference->type == arch_elf.plt ? chain_route : chain_route_pointer)(
        chain, object, reference->target, buried, &reference->newest_serial);
    reference->seen = route;
    if (route == value)
        return true;
    if (!open_window(window, reference->slot)) {
        reference->seen = value;
        return false;
    }
    bool written = __atomic_compare_exchange_n(reference->slot, &value, route, false,
                                               __ATOMIC_RELEASE, __ATOMIC_RELAXED);
    /* If another thread has just bound or assigned it, go round again. */
    chains_changed |= !written;
    return true;
}

bool references_update(struct object *object)
{
    bool complete = true;
    if (object->interest_scanned != chains_interest) {
        object->interest_scanned = chains_interest;
        complete = scan(object);
    }
    struct window window = {.size = (size_t)getpagesize()};
    for (struct reference *reference = object->references; reference; reference = reference->next)
        complete &= update(object, reference, &window);
    close_window(&window);
    return complete;
}
