/* As a rule, references point straight at the wrapper, and its handle has one wrappee. But callers
 * may need different ones: through symbol versions, private scopes or filters. Then every call to
 * that wrapper takes a route, which tells gotcha_get_wrappee on this thread where the call goes. */
#include "binding.h"

#include <gotcha/gotcha.h>
#include <stdlib.h>
#include <string.h>

#include "chains.h"
#include "forward.h"
#include "loader.h"

enum { ROUTE_STACK_WORDS = 64 };

struct grant {
    struct grant *next;
    struct filter *filter;
};

struct route {
    struct arch_entry entry;
    struct route *next;
    const struct binding *binding;
    void *wrappee, *stub;
};

static THREAD_LOCAL const struct route *current_route;

void *gotcha_get_wrappee(gotcha_wrappee_handle_t handle)
{
    const struct binding *binding = handle;
    if (!binding)
        return NULL;
    const struct route *route = current_route;
    return route && route->binding == binding ? route->wrappee : binding->wrappee;
}

static bool enter(struct arch_frame *frame)
{
    const struct route *route = (const struct route *)frame->entry;
    frame->scratch[0] = (uintptr_t)current_route;
    current_route = route;
    frame->target = route->binding->wrapper;
    forward_stack_words(frame, ROUTE_STACK_WORDS);
    return true;
}

static void leave(struct arch_frame *frame)
{
    current_route = (const struct route *)frame->scratch[0];
}

static void *route_to(struct binding *binding, void *wrappee)
{
    for (const struct route *route = binding->routes; route; route = route->next)
        if (route->wrappee == wrappee)
            return route->stub;
    struct route *route = malloc(sizeof *route);
    void *stub = route ? interpose_stub(arch_trampoline, route) : NULL;
    if (!stub) {
        free(route);
        chains_failed = true;
        return NULL;
    }
    if (!binding->routes) {
        forward_init();
        interpose_reconsider(&binding->layer);
    }
    *route = (struct route){{enter, leave}, binding->routes, binding, wrappee, stub};
    binding->routes = route;
    return stub;
}

static void *wrap(struct interpose_layer *self, const char *name, void *next)
{
    (void)name;
    struct binding *binding = (struct binding *)self;
    if (!binding->grants)
        return NULL;
    if (!binding->routes && next == binding->wrappee)
        return binding->wrapper;
    return route_to(binding, next);
}

static void aim(struct interpose_layer *self, void *next)
{
    struct binding *binding = (struct binding *)self;
    void *previous = binding->wrappee;
    binding->wrappee = next;
    if (previous && previous != next)
        interpose_reconsider(self);
}

static bool accepts(struct interpose_layer *self, const struct interpose_object *referrer,
                    const char *name)
{
    (void)name;
    for (const struct grant *grant = ((struct binding *)self)->grants; grant; grant = grant->next)
        if (filter_accepts(grant->filter, referrer))
            return true;
    return false;
}

struct binding *binding_new(const char *name, void *wrapper, int priority)
{
    size_t size = strlen(name) + 1;
    struct binding *binding = calloc(1, sizeof *binding + size);
    if (!binding)
        return NULL;
    memcpy(binding->name, name, size);
    binding->wrapper = wrapper;
    binding->layer = (struct interpose_layer){
        .name = binding->name, .accepts = accepts, .wrap = wrap, .aim = aim, .priority = priority};
    interpose_add(&binding->layer);
    return binding;
}

bool binding_grant(struct binding *binding, struct filter *filter)
{
    for (const struct grant *grant = binding->grants; grant; grant = grant->next)
        if (grant->filter == filter)
            return true;
    struct grant *grant = malloc(sizeof *grant);
    if (!grant)
        return false;
    *grant = (struct grant){binding->grants, filter};
    binding->grants = grant;
    interpose_reconsider(&binding->layer);
    return true;
}

void binding_revoke(struct binding *binding)
{
    while (binding->grants) {
        struct grant *grant = binding->grants;
        binding->grants = grant->next;
        free(grant);
    }
    interpose_reconsider(&binding->layer);
}
