/* SPDX-License-Identifier: Apache-2.0 */
#include "store.h"

#include "confine.h"
#include "python.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct key {
    uint64_t high, low;
};

struct shelf_slot {
    struct key key;
    uint64_t ns;
    uint32_t number; /* 0 in a free slot */
};

static bool shelf_init(struct shelf *shelf, const struct table_head *head, uint32_t kind,
                       uint32_t element_size, uint32_t capacity)
{
    for (size_t i = 0; i < MPITRACE_MAX_SECTIONS; i++) {
        const struct mpitrace_section *section = &head->directory[i];
        if (section->kind != kind)
            continue;
        *shelf = (struct shelf){
            .offset = section->offset,
            .count_offset = (uint64_t)((const char *)&section->count - (const char *)head),
            .capacity = capacity,
            .element_size = element_size,
        };
        return section->element_size == element_size && !section->count;
    }
    return false;
}

#define SHELF_INIT(shelf, name, element, capacity)                                                 \
    shelf_init(&store->shelf, head, MPITRACE_SECTION_##name, sizeof(struct element), capacity)

bool store_init(struct store *store, int file, const struct table_head *head)
{
    *store = (struct store){.file = file};
    return SHELF_INIT(modules, PATH_MODULES, mpitrace_table_module, MPITRACE_MAX_MODULES) &&
           SHELF_INIT(nodes, PATH_NODES, mpitrace_path_node, MPITRACE_MAX_PATH_NODES) &&
           SHELF_INIT(python_places, PYTHON_PLACES, mpitrace_python_place,
                      MPITRACE_MAX_PYTHON_PLACES) &&
           SHELF_INIT(times, PATH_TIMES, mpitrace_path_time, MPITRACE_MAX_PATH_TIMES) &&
           SHELF_INIT(thread_stacks, THREAD_STACKS, mpitrace_thread_stack,
                      MPITRACE_MAX_THREAD_STACKS) &&
           SHELF_INIT(sampling, SAMPLING, mpitrace_sampling, MPITRACE_MAX_SAMPLINGS);
}

void store_deinit(struct store *store)
{
    free(store->modules.slots);
    free(store->nodes.slots);
    free(store->python_places.slots);
    free(store->times.slots);
}

static bool put(const struct store *store, struct shelf *shelf, uint32_t index, const void *element)
{
    off_t at = (off_t)(shelf->offset + (uint64_t)index * shelf->element_size);
    if (index >= shelf->capacity ||
        pwrite(store->file, element, shelf->element_size, at) != shelf->element_size)
        return false;
    if (index < shelf->count)
        return true;
    shelf->count = index + 1;
    return pwrite(store->file, &(uint64_t){shelf->count}, sizeof(uint64_t),
                  (off_t)shelf->count_offset) > 0;
}

static struct shelf_slot *probe(const struct shelf *shelf, struct key key)
{
    const uint64_t golden = 0x9e3779b97f4a7c15;
    for (uint64_t i = ((key.high * golden + key.low) * golden) >> 32;; i++) {
        struct shelf_slot *slot = &shelf->slots[i & (shelf->slot_count - 1)];
        if (!slot->number || (slot->key.high == key.high && slot->key.low == key.low))
            return slot;
    }
}

/* The key's slot, or the free one that it would take. Valid until the next call on this shelf. */
static struct shelf_slot *find(struct shelf *shelf, struct key key)
{
    if (2 * shelf->count >= shelf->slot_count) {
        struct shelf old = *shelf;
        shelf->slot_count = old.slot_count ? 2 * old.slot_count : 64;
        shelf->slots = must_allocate(shelf->slot_count * sizeof *shelf->slots);
        for (uint32_t i = 0; i < old.slot_count; i++)
            if (old.slots[i].number)
                *probe(shelf, old.slots[i].key) = old.slots[i];
        free(old.slots);
    }
    struct shelf_slot *slot = probe(shelf, key);
    slot->key = key;
    return slot;
}

static void fill(const struct store *store, struct shelf *shelf, struct shelf_slot *slot,
                 const void *element)
{
    if (put(store, shelf, shelf->count, element))
        slot->number = shelf->count;
}

static void add_module(struct store *store, const struct mapping *mapping, struct place place)
{
    struct shelf_slot *slot =
        find(&store->modules, (struct key){mapping->start, place.module->number});
    uint64_t address;
    if (slot->number || !elf_address_of(place.module->elf, place.offset, &address))
        return;
    struct mpitrace_table_module module = {
        .start = mapping->start,
        .end = mapping->end,
        .bias = mapping->start - mapping->offset + place.offset - address,
        .size = (uint64_t)place.module->identity.st_size,
        .modified_seconds = (uint64_t)place.module->identity.st_mtime,
    };
    (void)snprintf((char *)module.path, sizeof module.path, "%s", mapping->path);
    fill(store, &store->modules, slot, &module);
}

static bool native_place(struct store *store, struct process *process, struct place place,
                         uint64_t *address)
{
    for (size_t i = 0; i < process->mapping_count; i++) {
        const struct mapping *mapping = &process->mappings[i];
        /* The mappings may have been read again since the walk, and not yet opened. */
        if (place.offset - mapping->offset < mapping->end - mapping->start &&
            (mapping->opened || strstr(mapping->path, place.module->name)) &&
            process_mapping(process, mapping->start)->module == place.module) {
            add_module(store, mapping, place);
            *address = mapping->start + place.offset - mapping->offset;
            return true;
        }
    }
    return false;
}

static bool python_place_index(struct store *store, struct place place, uint64_t *index)
{
    struct shelf_slot *slot =
        find(&store->python_places, (struct key){place.module->number, place.offset});
    const struct python_place *source = python_place(place.module, place.offset);
    if (!slot->number && source->function) {
        struct mpitrace_python_place copy = {.line = (uint64_t)source->line};
        /* Of a long path, the end says the most. */
        size_t length = strlen(source->file);
        size_t skipped = length < sizeof copy.file ? 0 : length + 1 - sizeof copy.file;
        (void)snprintf((char *)copy.function, sizeof copy.function, "%s", source->function);
        (void)snprintf((char *)copy.file, sizeof copy.file, "%s", source->file + skipped);
        fill(store, &store->python_places, slot, &copy);
    }
    *index = slot->number - 1;
    return slot->number;
}

static uint32_t add_node(struct store *store, struct process *process, uint32_t caller,
                         struct place place)
{
    uint64_t module = place.module ? place.module->number : 0;
    struct shelf_slot *slot =
        find(&store->nodes, (struct key){module << 32 | caller, module ? place.offset : 0});
    if (slot->number || store->nodes.count == store->nodes.capacity)
        return slot->number;
    struct mpitrace_path_node node = {.caller = caller, .kind = MPITRACE_NODE_GAP};
    if (module && place.module->python) {
        if (python_place_index(store, place, &node.place))
            node.kind = MPITRACE_NODE_PYTHON;
    } else if (module && native_place(store, process, place, &node.place)) {
        node.kind = MPITRACE_NODE_NATIVE;
    }
    fill(store, &store->nodes, slot, &node);
    return slot->number;
}

uint32_t store_stack(struct store *store, struct process *process, uint32_t outer,
                     const struct place *places, int count)
{
    uint32_t node = outer;
    while (count--)
        if (!(node = add_node(store, process, node, places[count])))
            break;
    return node;
}

bool store_is_crowded(const struct store *store)
{
    return 2 * store->times.count > store->times.capacity ||
           2 * store->nodes.count > store->nodes.capacity;
}

void store_time(struct store *store, struct mpitrace_path_time time)
{
    struct shelf_slot *slot =
        find(&store->times, (struct key){(uint64_t)time.kind << 32 | time.function,
                                         (uint64_t)time.stack << 32 | time.native_stack});
    if (slot->number) {
        time.ns = slot->ns += time.ns;
        put(store, &store->times, slot->number - 1, &time);
    } else if (time.stack) {
        fill(store, &store->times, slot, &time);
        slot->ns = time.ns;
    }
}

void store_thread(struct store *store, uint32_t index, const struct mpitrace_thread_stack *stack)
{
    put(store, &store->thread_stacks, index, stack);
}

void store_sampling(struct store *store, const struct mpitrace_sampling *sampling)
{
    put(store, &store->sampling, 0, sampling);
}
