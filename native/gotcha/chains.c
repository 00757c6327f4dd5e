#include "chains.h"

#include <stdlib.h>
#include <string.h>

/* One answer of a layer's `wrap`. */
struct answer {
    struct answer *next;
    void *inner, *replacement;
};

struct member {
    struct member *outer;
    struct interpose_layer *layer;
    struct answer *answers;
};

enum { BUCKET_COUNT = 1024 };

unsigned long chains_interest;
bool chains_failed, chains_changed;

static struct chain *chains, *buckets[BUCKET_COUNT];
static struct interpose_layer *changed_layers, **changed_tail = &changed_layers;

/* The layers that have `matches`, `loaded` or `unloaded`. */
static struct interpose_layer *watchers;

/* Marks the first two characters of the layers' names, so that most symbols need no hashing. */
static bool prefixes[BUCKET_COUNT];

static void *allocate(size_t size)
{
    void *memory = calloc(1, size);
    chains_failed |= !memory;
    return memory;
}

static bool *prefix_of(const char *name)
{
    return &prefixes[name[0] ? ((uint8_t)name[0] * 37U + (uint8_t)name[1]) % BUCKET_COUNT : 0];
}

static struct chain **bucket_link(const char *name)
{
    uint32_t hash = 0;
    for (const char *c = name; *c; c++)
        hash = hash * 31 + (uint8_t)*c;
    struct chain **link = &buckets[hash % BUCKET_COUNT];
    while (*link && strcmp((*link)->name, name) != 0)
        link = &(*link)->next_in_bucket;
    return link;
}

static bool matches(struct interpose_layer *layer, const char *name)
{
    return layer->matches && !layer->internal.removed && layer->matches(layer, name);
}

static bool is_outside(const struct interpose_layer *a, const struct interpose_layer *b)
{
    if (a->priority != b->priority)
        return a->priority > b->priority;
    return a->internal.serial < b->internal.serial;
}

static void join(struct chain *chain, struct interpose_layer *layer)
{
    struct member *member = allocate(sizeof *member), **link = &chain->innermost;
    if (!member)
        return;
    while (*link && is_outside(layer, (*link)->layer))
        link = &(*link)->outer;
    *member = (struct member){.outer = *link, .layer = layer};
    *link = member;
    chain->revision++;
}

static void leave(struct chain *chain, const struct interpose_layer *layer)
{
    struct member **link = &chain->innermost;
    while (*link && (*link)->layer != layer)
        link = &(*link)->outer;
    struct member *member = *link;
    if (!member)
        return;
    *link = member->outer;
    while (member->answers) {
        struct answer *answer = member->answers;
        member->answers = answer->next;
        free(answer);
    }
    free(member);
    chain->revision++;
}

static struct chain *intern(const char *name)
{
    struct chain **link = bucket_link(name);
    if (*link)
        return *link;
    size_t size = strlen(name) + 1;
    struct chain *chain = allocate(sizeof *chain + size);
    if (!chain)
        return NULL;
    memcpy(chain->name, name, size);
    chain->next = chains;
    chains = *link = chain;
    for (struct interpose_layer *layer = watchers; layer; layer = layer->internal.next_watcher)
        if (matches(layer, name))
            join(chain, layer);
    return chain;
}

struct chain *chains_find(const char *name)
{
    for (struct interpose_layer *layer = watchers; layer; layer = layer->internal.next_watcher)
        if (matches(layer, name))
            return intern(name);
    return *prefix_of(name) ? *bucket_link(name) : NULL;
}

void chains_reconsider(struct interpose_layer *layer)
{
    chains_changed = true;
    if (layer->internal.changed)
        return;
    layer->internal.changed = true;
    layer->internal.next_changed = NULL;
    *changed_tail = layer;
    changed_tail = &layer->internal.next_changed;
}

void chains_add(struct interpose_layer *layer)
{
    static unsigned long serial;
    layer->internal.serial = ++serial;
    chains_reconsider(layer);
}

static void set_watching(struct interpose_layer *layer, bool watching)
{
    struct interpose_layer **link = &watchers;
    while (*link && *link != layer)
        link = &(*link)->internal.next_watcher;
    if (watching)
        *link = layer;
    else if (*link)
        *link = layer->internal.next_watcher;
}

static void take_in(struct interpose_layer *layer)
{
    bool live = !layer->internal.removed;
    set_watching(layer, live && (layer->matches || layer->loaded || layer->unloaded));
    if (layer->matches) {
        chains_interest += live;
        for (struct chain *chain = chains; chain; chain = chain->next) {
            leave(chain, layer);
            if (matches(layer, chain->name))
                join(chain, layer);
        }
        return;
    }
    struct chain *chain = intern(layer->name);
    if (!chain)
        return;
    *prefix_of(layer->name) = true;
    chains_interest += !chain->innermost;
    leave(chain, layer);
    if (live)
        join(chain, layer);
}

static void *wrap(struct chain *chain, struct member *member, void *inner)
{
    struct answer *answer = member->answers;
    while (answer && answer->inner != inner)
        answer = answer->next;
    if (!answer) {
        answer = allocate(sizeof *answer);
        if (!answer)
            return inner;
        void *replacement = member->layer->wrap(member->layer, chain->name, inner);
        *answer = (struct answer){member->answers, inner, replacement ? replacement : inner};
        member->answers = answer;
    }
    return answer->replacement;
}

static void aim(struct chain *chain)
{
    struct member *last = NULL;
    for (struct member *member = chain->innermost; member; member = member->outer)
        if (member->layer->aim)
            last = member;
    if (!last)
        return;
    if (!chain->definition_given && chain->aimed_epoch != objects_epoch) {
        void *definition = objects_default_function(chain->name);
        chain->revision += definition != chain->definition;
        chain->definition = definition;
        chain->aimed_epoch = objects_epoch;
    }
    if (chain->aimed_revision == chain->revision)
        return;
    chain->aimed_revision = chain->revision;
    void *next = chain->definition;
    for (struct member *member = chain->innermost; member != last->outer; member = member->outer) {
        if (member->layer->aim)
            member->layer->aim(member->layer, next);
        if (next && member != last)
            next = wrap(chain, member, next);
    }
}

static void notify_loaded(struct interpose_layer *layer)
{
    for (struct object *object = objects; object; object = object->next) {
        if (object->public.order < layer->internal.objects_seen)
            continue;
        layer->internal.objects_seen = object->public.order + 1;
        if (layer->loaded)
            layer->loaded(layer, &object->public);
    }
}

void chains_update(void)
{
    /* An `aim` callback may change layers, so repeat until none does before routing references. */
    do {
        while (changed_layers) {
            struct interpose_layer *layer = changed_layers;
            changed_layers = layer->internal.next_changed;
            if (!changed_layers)
                changed_tail = &changed_layers;
            layer->internal.changed = false;
            take_in(layer);
        }
        for (struct interpose_layer *layer = watchers; layer; layer = layer->internal.next_watcher)
            notify_loaded(layer);
        for (struct chain *chain = chains; chain; chain = chain->next)
            aim(chain);
    } while (changed_layers);
}

void chains_notify_unloaded(const struct object *object)
{
    for (struct interpose_layer *layer = watchers; layer; layer = layer->internal.next_watcher)
        if (layer->unloaded && object->public.order < layer->internal.objects_seen)
            layer->unloaded(layer, &object->public);
}

static bool accepts(struct interpose_layer *layer, const struct chain *chain,
                    const struct object *referrer)
{
    return !layer->accepts || layer->accepts(layer, &referrer->public, chain->name);
}

bool chain_accepts(const struct chain *chain, const struct object *referrer)
{
    for (struct member *member = chain->innermost; member; member = member->outer)
        if (accepts(member->layer, chain, referrer))
            return true;
    return false;
}

void *chain_route(struct chain *chain, const struct object *referrer, void *target,
                  struct buried buried, unsigned long *newest)
{
    unsigned long serial = buried.serial;
    for (struct member *member = chain->innermost; member; member = member->outer) {
        struct interpose_layer *layer = member->layer;
        bool missing =
            layer->internal.serial > buried.serial || (buried.reclaim && layer->reclaims);
        if (!missing || !accepts(layer, chain, referrer))
            continue;
        target = wrap(chain, member, target);
        serial = layer->internal.serial > serial ? layer->internal.serial : serial;
    }
    if (newest)
        *newest = serial;
    return target;
}

void *chain_route_pointer(struct chain *chain, const struct object *referrer, void *address,
                          struct buried buried, unsigned long *newest)
{
    void *target = objects_past_plt(chain->name, address);
    if (!target)
        return address;
    void *route = chain_route(chain, referrer, target, buried, newest);
    if (target != address && route == chain_route(chain, objects, target, buried, NULL))
        return address;
    return route;
}

void *interpose_define(const char *name, void *function)
{
    struct chain *chain = intern(name);
    if (!chain)
        return function;
    chain->definition = function;
    chain->definition_given = true;
    chain->revision++;
    chains_update();
    return chain_route(chain, objects, function, (struct buried){0}, NULL);
}
