/* Redirects references to functions, in every object that is or will be loaded.
 *
 * A reference is a PLT or GOT slot, a function pointer in initialized data, or a result of dlsym or
 * dlvsym. References to data, and those of the library that holds this code, are left alone. Each
 * reference leads through the layers that want it, and then to whatever it led to before.
 *
 * Every function here is thread-safe. Callbacks run one at a time, under the dynamic loader's
 * lock, so they may call dlsym and dladdr. The library that holds this code must be a shared one,
 * and must export `mpitrace_loader_lock` and `__gmon_start__`. */
#ifndef MPITRACE_INTERPOSE_H
#define MPITRACE_INTERPOSE_H

#include <link.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct interpose_object {
    struct link_map *map;
    uintptr_t start, end; /* the extent of its segments */
    unsigned long order;  /* counts loads from 0, and is never used again */
};

/* Must stay valid for ever. Only `wrap`, and one of `name` and `matches`, are required. */
struct interpose_layer {
    const char *name;
    /* Runs for each symbol that an object refers to, so it must be quick. */
    bool (*matches)(struct interpose_layer *self, const char *name);
    /* Whether to redirect this object's references to `name`. */
    bool (*accepts)(struct interpose_layer *self, const struct interpose_object *referrer,
                    const char *name);
    /* Returns what to call instead of `next`, or NULL for no change. Runs once for each pair of
     * `name`, which stays valid for ever, and `next`, which is never a lazy-binding stub. */
    void *(*wrap)(struct interpose_layer *self, const char *name, void *next);
    /* Run once for each object, present or future. `loaded` comes before this layer is asked
     * about any new object. In `unloaded`, the object's `map` is no longer valid. */
    void (*loaded)(struct interpose_layer *self, const struct interpose_object *object);
    void (*unloaded)(struct interpose_layer *self, const struct interpose_object *object);
    /* Tells a layer with a `name` what lies between it and the default definition, or NULL while
     * there is none. Runs before `wrap`, and again whenever that may have changed. */
    void (*aim)(struct interpose_layer *self, void *next);
    /* Higher is further out. Among equals, the one added first is. */
    int priority;
    /* When another tool overwrites a slot, wrap that tool too, at the next dlopen or refresh, in
     * case it does not chain to us. If it does, the layer is entered twice in one call. */
    bool reclaims;

    struct {
        struct interpose_layer *next_changed, *next_watcher;
        unsigned long serial, objects_seen;
        bool changed, removed;
    } internal;
};

/* Adds the layer and redirects the references. False if that could not be done in full. */
bool interpose_add(struct interpose_layer *layer);

/* Takes the layer out of every reference that is still ours. Calls in flight, and addresses that
 * the program has copied, still reach it. It cannot be added again. */
bool interpose_remove(struct interpose_layer *layer);

/* Forgets what the layer's `accepts` and `wrap` have answered, and applies its `priority` anew. */
bool interpose_reconsider(struct interpose_layer *layer);

/* Catches up with objects that were loaded, and slots that were overwritten, behind our back. */
bool interpose_refresh(void);

/* Runs `work` as callbacks are run. Its changes take effect together, before this returns. */
bool interpose_exclusively(void (*work)(void *), void *argument);

/* The following are for callbacks and `work` only. */

/* Whether `accepts` is being asked about a result of dlsym or dlvsym. */
bool interpose_is_looking_up(void);

/* The object that holds `address`, or NULL. */
const struct interpose_object *interpose_object_at(const void *address);

/* The address of the object's own dynamic symbol `name`, function or data, or NULL. */
void *interpose_definition(const struct interpose_object *object, const char *name);

/* The object's tables, as image.h describes them. */
const struct image *interpose_image(const struct interpose_object *object);

/* Makes `function` the default definition of `name`, which needs no symbol. Returns where a call
 * from the main program should go. */
void *interpose_define(const char *name, void *function);

/* Returns code that jumps to `trampoline` with `context` in r11 (x86-64) or x17 (AArch64). It
 * changes no other register but x16, has unwind information, and is never freed. NULL once
 * ARCH_STUB_COUNT stubs are in use. */
void *interpose_stub(void (*trampoline)(void), void *context);

#endif
