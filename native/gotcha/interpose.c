#include "interpose.h"

#include <dlfcn.h>
#include <errno.h>

#include "chains.h"
#include "dl_hooks.h"
#include "loader.h"
#include "references.h"

/* Whether the holder of the loader's lock is already in here, further up its stack. */
static bool busy;

static bool is_looking_up;

static void drop(struct object *object)
{
    chains_notify_unloaded(object);
    references_free(object);
}

static bool update_references(void)
{
    bool complete = true;
    chains_failed = false;
    do {
        chains_changed = false;
        complete &= objects_update(drop);
        chains_update();
        for (struct object *object = objects; object; object = object->next)
            if (object->public.map != loader_self())
                complete &= references_update(object);
    } while (chains_changed);
    return complete && !chains_failed;
}

struct change {
    void (*work)(void *);
    void *argument;
    bool complete;
};

static void *route_symbol(const void *caller, void *handle, const char *name, void *address);

static const struct dl_callbacks dl_callbacks = {interpose_refresh, route_symbol};

static void apply(void *argument)
{
    struct change *change = argument;
    if (busy) {
        change->complete = true;
        if (change->work)
            change->work(change->argument);
        return;
    }
    if (!objects)
        dl_hooks_add(&dl_callbacks);
    busy = true;
    if (objects_update(drop)) {
        if (change->work)
            change->work(change->argument);
        change->complete = update_references();
    }
    busy = false;
}

bool interpose_exclusively(void (*work)(void *), void *argument)
{
    int saved_errno = errno;
    struct change change = {work, argument, false};
    loader_exclusively(apply, &change);
    errno = saved_errno;
    return change.complete;
}

bool interpose_refresh(void)
{
    return interpose_exclusively(NULL, NULL);
}

static void add(void *layer)
{
    chains_add(layer);
}

bool interpose_add(struct interpose_layer *layer)
{
    return interpose_exclusively(add, layer);
}

static void reconsider(void *layer)
{
    chains_reconsider(layer);
}

bool interpose_reconsider(struct interpose_layer *layer)
{
    return interpose_exclusively(reconsider, layer);
}

static void take_out(void *layer)
{
    ((struct interpose_layer *)layer)->internal.removed = true;
    chains_reconsider(layer);
}

bool interpose_remove(struct interpose_layer *layer)
{
    return interpose_exclusively(take_out, layer);
}

struct lookup {
    const void *caller;
    void *handle;
    const char *name;
    void *address;
};

static void *route_lookup(const struct lookup *lookup, struct chain *chain)
{
    if (!objects_at(lookup->address))
        update_references();
    const struct object *referrer = objects_at(lookup->caller);
    if (!referrer)
        referrer = objects;
    /* An interposer that asks for the next definition passes on a call that we have seen. */
    bool passes_on =
        lookup->handle == RTLD_NEXT && image_definition(&referrer->image, lookup->name);
    if (passes_on || !objects_is_function(lookup->name, lookup->address))
        return lookup->address;
    is_looking_up = true;
    void *route = chain_route_pointer(chain, referrer, lookup->address, (struct buried){0}, NULL);
    is_looking_up = false;
    return route;
}

bool interpose_is_looking_up(void)
{
    return is_looking_up;
}

static void apply_lookup(void *argument)
{
    if (busy)
        return;
    busy = true;
    struct lookup *lookup = argument;
    struct chain *chain = chains_find(lookup->name);
    if (chain && chain->innermost) {
        lookup->address = route_lookup(lookup, chain);
        if (chains_changed)
            update_references();
    }
    busy = false;
}

static void *route_symbol(const void *caller, void *handle, const char *name, void *address)
{
    int saved_errno = errno;
    struct lookup lookup = {caller, handle, name, address};
    loader_exclusively(apply_lookup, &lookup);
    errno = saved_errno;
    return lookup.address;
}
