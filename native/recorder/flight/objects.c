/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Follows communicators, windows, files and groups from the call that makes them to the one that
 * frees them. A record is used again only when no other was made from it, and then as late as can
 * be.
 */
#include "messages/library.h"
#include "steps.h"

#include <string.h>

/* How many freed objects are kept, since other ranks may still be using them. */
#define KEPT_FREED 32

struct holder {
    struct link link; /* first */
    struct holder *parent, *group;
    struct holder *next_freed;
    uint32_t dependants;
    /* A library may give one group's handle several times, and each is freed. 0 once it is freed.
     */
    uint32_t holds;
    int32_t dimensions;
};

static struct holder holders[MPITRACE_MAX_OBJECTS];
static size_t made;
static bool is_full;

/* The freed objects that nothing depends on, oldest first. */
static struct holder *first_freed, **end_of_freed = &first_freed;
static size_t freed_count;

static void retire_if_unused(struct holder *holder)
{
    if (holder->holds || holder->dependants)
        return;
    holder->next_freed = NULL;
    *end_of_freed = holder;
    end_of_freed = &holder->next_freed;
    freed_count++;
    is_full = false;
}

static void end_object(struct holder *holder)
{
    for (struct link *link = &holder->link; link; link = link->channel) {
        remove_link(link);
        /* A site may still point to it. */
        link->key.scope = 0;
    }
    holder->link.object->is_freed = true;
    holder->holds = 0;
    retire_if_unused(holder);
}

static void release(struct holder *holder)
{
    if (!holder)
        return;
    holder->dependants--;
    retire_if_unused(holder);
}

static void forget_child(const struct holder *parent, uint16_t kind, uint32_t ordinal)
{
    if (parent && kind == MPITRACE_OBJECT_COMMUNICATOR &&
        ordinal < parent->link.object->forgotten - 1)
        parent->link.object->forgotten = ordinal + 1;
}

static struct holder *reuse_oldest(void)
{
    struct holder *holder = first_freed;
    first_freed = holder->next_freed;
    if (!--freed_count)
        end_of_freed = &first_freed;
    mpitrace_release_channels(&holder->link);
    forget_child(holder->parent, holder->link.object->kind, holder->link.object->ordinal);
    release(holder->parent);
    release(holder->group);
    holder->link.id += MPITRACE_MAX_OBJECTS;
    holder->link.id += holder->link.id ? 0 : MPITRACE_MAX_OBJECTS;
    PUBLISH(holder->link.object->id, 0);
    memset(holder->link.object, 0, sizeof *holder->link.object);
    return holder;
}

static struct holder *take_holder(uint8_t kind)
{
    static struct mpitrace_object blank;
    /* Groups that a program never frees must leave room for the rest. */
    size_t room = kind == MPITRACE_OBJECT_GROUP ? MPITRACE_MAX_OBJECTS / 2 : MPITRACE_MAX_OBJECTS;
    struct mpitrace_object *object =
        freed_count <= KEPT_FREED && made < room ? mpitrace_append(OBJECTS, &blank) : NULL;
    if (!object)
        return freed_count ? reuse_oldest() : NULL;
    struct holder *holder = &holders[made++];
    holder->link.object = object;
    holder->link.id = made;
    return holder;
}

static void publish_symbols(const struct library *library)
{
    if (!library->family.world || mpitrace_count(SYMBOLS))
        return;
    mpitrace_append(SYMBOLS, &(struct mpitrace_symbol){library->family.world, "MPI_COMM_WORLD"});
    for (size_t i = 0; mpitrace_predefined_symbols[i]; i++) {
        struct mpitrace_symbol symbol = {.value = (uintptr_t)library->predefined[i]};
        strncat((char *)symbol.name, mpitrace_predefined_symbols[i], sizeof symbol.name - 1);
        if (symbol.value)
            mpitrace_append(SYMBOLS, &symbol);
    }
}

/* It is neither in the index nor readable until `publish`. */
static struct holder *new_object(const struct hook *hook, uint64_t handle, uint8_t kind)
{
    publish_symbols(&mpitrace_libraries[hook->library]);
    struct holder *holder = take_holder(kind);
    if (!holder && kind != MPITRACE_OBJECT_GROUP) {
        is_full = true;
        note_loss(MPITRACE_TABLE_LOST_CHANNELS);
    }
    if (!holder)
        return NULL;
    holder->parent = holder->group = NULL;
    holder->holds = 1;
    holder->dimensions = -1;
    holder->link.key = object_key(handle);
    holder->link.object->handle = handle;
    holder->link.object->kind = kind;
    return holder;
}

static void publish(struct holder *holder)
{
    PUBLISH(holder->link.object->id, holder->link.id);
    insert_link(&holder->link);
}

static struct holder *adopt(const struct hook *hook, uint64_t handle, uint8_t kind)
{
    struct holder *holder = (struct holder *)find_link(object_key(handle));
    if (!holder && (holder = new_object(hook, handle, kind)))
        publish(holder);
    return holder;
}

struct adoption {
    const struct hook *hook;
    uint64_t handle;
    struct link *link;
};

static void adopt_for(void *argument)
{
    struct adoption *wanted = argument;
    wanted->link = (struct link *)adopt(wanted->hook, wanted->handle, wanted->hook->plan.kind);
}

struct link *mpitrace_object_for(const struct hook *hook, uint64_t handle)
{
    struct adoption wanted = {hook, handle, find_link(object_key(handle))};
    if (!wanted.link && !is_full)
        mpitrace_flight_exclusively(adopt_for, &wanted);
    return wanted.link;
}

struct link *mpitrace_object_by_id(uint32_t id)
{
    struct holder *holder = &holders[(id - 1) % MPITRACE_MAX_OBJECTS];
    return holder->link.id == id && holder->holds ? &holder->link : NULL;
}

static void add_run(struct mpitrace_object *object, struct mpitrace_run run)
{
    uint32_t count = object->run_count++;
    if (count < MPITRACE_MAX_RUNS)
        object->runs[count] = run;
}

static void copy_numbers(struct mpitrace_object *object, const int32_t *numbers, int32_t length)
{
    for (int32_t i = 0, count; i < length; i += count) {
        int64_t step = i + 1 < length ? (int64_t)numbers[i + 1] - numbers[i] : 0;
        for (count = 1; i + count < length && numbers[i + count] == numbers[i] + count * step;)
            count++;
        add_run(object, (struct mpitrace_run){numbers[i], count, (int32_t)step});
    }
}

static void copy_ranges(struct mpitrace_object *object, const int32_t (*ranges)[3], int32_t length)
{
    for (int32_t i = 0; i < length; i++) {
        int64_t span = (int64_t)ranges[i][1] - ranges[i][0];
        int32_t step = ranges[i][2];
        add_run(object, (struct mpitrace_run){ranges[i][0], step ? span / step + 1 : 1, step});
    }
}

/* The end of a long one, which for a path is the file's name. */
static void copy_name(struct mpitrace_object *object, const char *name, bool keeps_end)
{
    size_t room = sizeof object->name - 1;
    size_t length = name ? strnlen(name, keeps_end ? PAGE_BYTES : room) : 0;
    size_t kept = length < room ? length : room;
    object->name[kept] = '\0';
    if (kept)
        memcpy(object->name, name + length - kept, kept);
}

/* The call has succeeded, so the library has read the same arrays. */
static void describe(struct holder *holder, const struct call *call)
{
    const struct flight_plan *plan = &call->hook->plan;
    const struct places *places = &plan->places;
    struct mpitrace_object *object = holder->link.object;
    object->made_at = call->entered_at;
    object->return_address = call->site ? call->site->return_address : 0;
    object->function = plan->label.function;
    object->parent = holder->parent ? holder->parent->link.id : 0;
    object->group = holder->group ? holder->group->link.id : 0;
    object->colour = places->colour ? (int32_t)argument(call, places->colour) : 0;
    object->order = places->order ? (int32_t)argument(call, places->order) : 0;
    if (places->name)
        copy_name(object, pointer_argument(call, places->name), true);

    /* Cart_sub's array is as long as the grid has dimensions, and a duplicate has them too. */
    int32_t inherited = holder->parent ? holder->parent->dimensions : -1;
    int32_t length = places->length ? (int32_t)argument(call, places->length) : inherited;
    holder->dimensions = length;
    uint8_t place = places->numbers | places->ranges;
    const void *array = place ? pointer_argument(call, place) : NULL;
    if (!array || length < 0)
        object->run_count = place && length ? UINT32_MAX : 0;
    else if (places->numbers)
        copy_numbers(object, array, length);
    else
        copy_ranges(object, array, length);
    if (places->numbers && !places->length)
        for (int32_t i = 0; array && i < length; i++)
            holder->dimensions -= !((const int32_t *)array)[i];
}

static struct holder *depend_on(struct holder *holder)
{
    if (holder)
        holder->dependants++;
    return holder;
}

static void make_object(const struct call *call)
{
    const struct hook *hook = call->hook;
    const struct flight_plan *plan = &hook->plan;
    const struct places *places = &plan->places;
    uint64_t given = narrowed(argument(call, places->object), plan->is_object_wide);
    struct holder *parent = places->object ? adopt(hook, given, plan->kind) : NULL;
    /* A rank that is left out of the new object counts it too. */
    uint32_t ordinal = parent && plan->label.action == MPITRACE_ACTION_COLLECTIVE
                           ? parent->link.object->children++
                           : UINT32_MAX;
    const struct family *family = &mpitrace_libraries[hook->library].family;
    const void *result = pointer_argument(call, places->made);
    bool is_wide = plan->is_wide || (family->world && plan->made_kind == MPITRACE_OBJECT_FILE);
    uint64_t handle = result ? handle_from(result, 0, is_wide) : 0;
    if (!handle || handle == family->null_communicator)
        return;

    struct holder *group = NULL;
    if (places->with)
        group = (struct holder *)find_link(
            object_key(narrowed(argument(call, places->with), plan->is_wide)));
    depend_on(parent);
    depend_on(group);
    struct holder *earlier = (struct holder *)find_link(object_key(handle));
    uint32_t holds = earlier && plan->made_kind == MPITRACE_OBJECT_GROUP ? earlier->holds : 0;
    if (earlier)
        end_object(earlier);
    struct holder *holder = new_object(hook, handle, plan->made_kind);
    if (!holder) {
        forget_child(parent, plan->made_kind, ordinal);
        release(parent);
        release(group);
        return;
    }
    holder->holds += holds;
    holder->parent = parent;
    holder->group = group;
    holder->link.object->ordinal = ordinal;
    describe(holder, call);
    publish(holder);
}

void mpitrace_change_object(void *finished)
{
    const struct call *call = finished;
    const struct flight_plan *plan = &call->hook->plan;
    struct holder *holder;
    if (plan->outcome == OUTCOME_MAKE) {
        make_object(call);
    } else if (plan->outcome == OUTCOME_FREE) {
        holder = (struct holder *)mpitrace_object_by_id(call->freed_object);
        if (holder && !--holder->holds)
            end_object(holder);
    } else {
        uint64_t handle = narrowed(argument(call, plan->places.object), plan->is_object_wide);
        if ((holder = adopt(call->hook, handle, plan->kind)))
            copy_name(holder->link.object, pointer_argument(call, plan->places.name), false);
    }
}
