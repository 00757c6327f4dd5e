#include "dl_hooks.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>

#include "arch.h"
#include "chains.h"
#include "loader.h"

struct hook;

/* The arguments of the hooked function, of which the last may be absent, and then the context. */
typedef void *handler(void *first, void *second, void *third, const struct hook *hook);

struct hook {
    handler *handle;
    void *(*next)(void *, void *, void *);
};

struct dl_layer {
    struct interpose_layer layer;
    handler *handle;
};

/* NULL until the hooks are added. */
static const struct dl_callbacks *_Atomic listener;

static void *call_as(const void *caller, void *first, void *second, void *third,
                     const struct hook *hook)
{
    /* The loader takes code outside any object for the main program's. */
    struct image image;
    const void *point = NULL;
    if (image_init_at(&image, caller) || image_init_at(&image, (void *)getauxval(AT_PHDR)))
        point = image_return_point(&image);
    return point ? arch_call_from(first, second, third, (void *)hook->next, point)
                 : hook->next(first, second, third);
}

static void *on_dlopen(void *file, void *mode, void *unused, const struct hook *hook)
{
    bool caller_matters = file && (!strchr(file, '/') || strchr(file, '$'));
    void *handle = caller_matters ? call_as(__builtin_return_address(0), file, mode, unused, hook)
                                  : hook->next(file, mode, unused);
    /* After a failure there is nothing new, and dlerror must be left alone. */
    if (handle)
        listener->objects_changed();
    return handle;
}

static void *on_dlclose(void *handle, void *second, void *third, const struct hook *hook)
{
    void *status = hook->next(handle, second, third);
    if ((int)(intptr_t)status == 0)
        listener->objects_changed();
    return status;
}

static void *on_dlsym(void *handle, void *name, void *version, const struct hook *hook)
{
    const void *caller = __builtin_return_address(0);
    void *address = handle == RTLD_DEFAULT || handle == RTLD_NEXT
                        ? call_as(caller, handle, name, version, hook)
                        : hook->next(handle, name, version);
    return address ? listener->symbol_found(caller, handle, name, address) : NULL;
}

static bool can_stand_in(struct interpose_layer *self, const struct interpose_object *referrer,
                         const char *name)
{
    (void)self, (void)name;
    return ((const struct object *)referrer)->return_point;
}

static void *wrap(struct interpose_layer *self, const char *name, void *next)
{
    (void)name;
    struct hook *hook = malloc(sizeof *hook);
    void *stub = NULL;
    if (hook) {
        *hook = (struct hook){((struct dl_layer *)self)->handle, next};
        stub = interpose_stub(arch_pass_context, hook);
    }
    if (!stub) {
        free(hook);
        chains_failed = true;
    }
    return stub;
}

void dl_hooks_add(const struct dl_callbacks *callbacks)
{
    static struct dl_layer layers[] = {{{.name = "dlopen"}, on_dlopen},
                                       {{.name = "dlclose"}, on_dlclose},
                                       {{.name = "dlsym"}, on_dlsym},
                                       {{.name = "dlvsym"}, on_dlsym}};
    for (size_t i = 0; i < sizeof layers / sizeof *layers; i++) {
        struct interpose_layer *layer = &layers[i].layer;
        layer->accepts = can_stand_in;
        layer->wrap = wrap;
        layer->priority = INT_MIN;
        chains_add(layer);
    }
    listener = callbacks;
}

/* The start-up code of every object calls this, if it is defined, after relocation and before the
 * constructors. So calls from constructors are seen, and so are objects that the C library loads.
 */
__attribute__((visibility("default"))) void __gmon_start__(void)
{
    static void (*_Atomic next)(void);
    static _Atomic bool searched;
    if (!searched) {
        next = dlsym(RTLD_NEXT, "__gmon_start__");
        (void)dlerror();
        searched = true;
    }
    if (next)
        next();
    if (listener)
        listener->objects_changed();
}
