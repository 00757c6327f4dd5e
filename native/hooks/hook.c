#include <mpitrace/hook.h>

#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "forward.h"
#include "interpose.h"
#include "loader.h"

/* Never freed, since a call may be in flight. */
struct mpitrace_hook {
    struct interpose_layer layer;
    struct mpitrace_hook *older;
    struct mpitrace_hook_config config;
    struct route *routes;
    size_t literal_length; /* of the pattern, up to its first special character */
    bool incomplete;
    _Atomic bool removed;
    char pattern[];
};

/* The context of one stub. */
struct route {
    struct arch_entry entry;
    struct route *next;
    struct mpitrace_hook *_Atomic hook;
    const char *name;
    void *target, *stub;
    bool allows_frame;
};

struct __attribute__((may_alias)) call {
    struct mpitrace_hook_call public;
    mpitrace_hook_callback *post_call;
};

_Static_assert(sizeof(struct call) <= sizeof((struct arch_frame *)0)->scratch, "no room");

static struct mpitrace_hook *hooks;

/* The routes of removed hooks. Their stubs cannot be freed, so a later hook on the same function
 * reuses them. */
static struct route *spare_routes;

static THREAD_LOCAL bool in_callback;

static void run(mpitrace_hook_callback *callback, struct call *call)
{
    in_callback = true;
    int saved_errno = errno;
    callback(&call->public);
    errno = saved_errno;
    in_callback = false;
}

static bool enter(struct arch_frame *frame)
{
    const struct route *route = (const struct route *)frame->entry;
    const struct mpitrace_hook *hook = route->hook;
    frame->target = route->target;
    if (in_callback || hook->removed)
        return false;

    struct call *call = (struct call *)frame->scratch;
    *call = (struct call){{route->name, route->target, frame->caller, hook->config.data, 0},
                          hook->config.post_call};
    if (hook->config.pre_call)
        run(hook->config.pre_call, call);
    if (!call->post_call || !route->allows_frame)
        return false;
    forward_stack_words(frame, hook->config.stack_words);
    return true;
}

static void leave(struct arch_frame *frame)
{
    struct call *call = (struct call *)frame->scratch;
    run(call->post_call, call);
}

/* These return twice, or look at their caller. */
static bool allows_frame(const char *name)
{
    static const char *const exceptions[] = {"setjmp", "sigsetjmp", "getcontext", "vfork",
                                             "dlopen", "dlmopen",   "dlsym",      "dlvsym",
                                             "mcount", "fentry__"};
    name += strspn(name, "_");
    for (size_t i = 0; i < sizeof exceptions / sizeof *exceptions; i++)
        if (strcmp(name, exceptions[i]) == 0)
            return false;
    return true;
}

static struct route *take_route(const char *name, void *target)
{
    for (struct route **link = &spare_routes; *link; link = &(*link)->next) {
        struct route *route = *link;
        if (route->name == name && route->target == target) {
            *link = route->next;
            return route;
        }
    }
    struct route *route = malloc(sizeof *route);
    void *stub = route ? interpose_stub(arch_trampoline, route) : NULL;
    if (!stub) {
        free(route);
        return NULL;
    }
    *route = (struct route){{enter, leave}, NULL, NULL, name, target, stub, allows_frame(name)};
    return route;
}

static void *wrap(struct interpose_layer *self, const char *name, void *next)
{
    struct mpitrace_hook *hook = (struct mpitrace_hook *)self;
    struct route *route = take_route(name, next);
    if (!route) {
        hook->incomplete = true;
        return NULL;
    }
    route->hook = hook;
    route->next = hook->routes;
    hook->routes = route;
    return route->stub;
}

static bool matches(struct interpose_layer *self, const char *name)
{
    const struct mpitrace_hook *hook = (struct mpitrace_hook *)self;
    return strncmp(hook->pattern, name, hook->literal_length) == 0 &&
           fnmatch(hook->pattern, name, 0) == 0 && strcmp(name, "__gmon_start__") != 0;
}

static int check(const struct mpitrace_hook_config *config)
{
    /* Programs built earlier pass today's size, so keep accepting it when the structure grows. */
    if (!config || config->size < sizeof *config || !config->pattern || !config->pattern[0] ||
        (!config->pre_call && !config->post_call) ||
        config->stack_words > MPITRACE_HOOK_MAX_STACK_WORDS)
        return EINVAL;
    for (size_t i = sizeof *config; i < config->size; i++)
        if (((const char *)config)[i])
            return ENOTSUP;
    return 0;
}

static void add(void *argument)
{
    struct mpitrace_hook *hook = argument;
    forward_init();
    hook->older = hooks;
    hooks = hook;
    interpose_add(&hook->layer);
}

int mpitrace_hook_add(const struct mpitrace_hook_config *config, struct mpitrace_hook **added)
{
    int error = check(config);
    if (error)
        return error;
    size_t length = strlen(config->pattern);
    struct mpitrace_hook *hook = calloc(1, sizeof *hook + length + 1);
    if (!hook)
        return ENOMEM;
    memcpy(hook->pattern, config->pattern, length + 1);
    hook->literal_length = strcspn(hook->pattern, "*?[\\");
    hook->config = *config;
    if (!config->stack_words)
        hook->config.stack_words = MPITRACE_HOOK_DEFAULT_STACK_WORDS;
    hook->layer = (struct interpose_layer){.wrap = wrap, .priority = config->priority};
    if (hook->literal_length == length)
        hook->layer.name = hook->pattern;
    else
        hook->layer.matches = matches;

    loader_pin((void *)config->pre_call);
    loader_pin((void *)config->post_call);
    if (!interpose_exclusively(add, hook) || hook->incomplete) {
        mpitrace_hook_remove(hook);
        return ENOMEM;
    }
    if (added)
        *added = hook;
    return 0;
}

struct removal {
    struct mpitrace_hook *hook;
    int error;
};

static void take_out(void *argument)
{
    struct removal *removal = argument;
    struct mpitrace_hook *hook = hooks;
    while (hook && hook != removal->hook)
        hook = hook->older;
    if (!hook || hook->removed)
        return;
    hook->removed = true;
    interpose_remove(&hook->layer);
    while (hook->routes) {
        struct route *route = hook->routes;
        hook->routes = route->next;
        route->next = spare_routes;
        spare_routes = route;
    }
    removal->error = 0;
}

int mpitrace_hook_remove(struct mpitrace_hook *hook)
{
    struct removal removal = {hook, EINVAL};
    interpose_exclusively(take_out, &removal);
    return removal.error;
}
