/* Wraps functions of shared libraries at run time. Compatible with GOTCHA 1.0.8.
 *
 * Every function is thread-safe. Only gotcha_get_wrappee may be called from a signal handler; the
 * others clear a pending dlerror, as dlsym does. Arguments are copied. A null tool name is a name
 * like any other. */
#ifndef GOTCHA_H
#define GOTCHA_H

#include <link.h>

#include "gotcha_config.h"
#include "gotcha_types.h"

#ifdef __cplusplus
extern "C" {
#endif

#define GOTCHA_EXPORT __attribute__((__visibility__("default")))

/* Declares `name` as a pointer to a function with the given result and parameters. */
#define GOTCHA_MAKE_FUNCTION_PTR(name, return_type, ...) return_type (*name)(__VA_ARGS__)

/* Redirects calls to the wrappers, in objects that are loaded now or later.
 *
 * GOTCHA_FUNCTION_NOT_FOUND is partial success: a missing function is wrapped once it is loaded.
 * Wrapping again with the same name, wrapper and tool only widens the set of callers. An object
 * that holds a wrapper is never unloaded. */
GOTCHA_EXPORT enum gotcha_error_t gotcha_wrap(struct gotcha_binding_t *bindings, int count,
                                              const char *tool);

/* Undoes gotcha_wrap. Calls in flight finish, and the handles stay valid. Returns
 * GOTCHA_FUNCTION_NOT_FOUND if a binding was not in effect. GOTCHA itself lacks this function. */
GOTCHA_EXPORT enum gotcha_error_t gotcha_unwrap(struct gotcha_binding_t *bindings, int count,
                                                const char *tool);
#define GOTCHA_HAS_UNWRAP 1

/* The next function inward, or NULL while there is none. Ask on each call: the answer changes as
 * tools come and go, and may depend on the caller. Outside a wrapper it leads to the default
 * version. Takes no lock. */
GOTCHA_EXPORT void *gotcha_get_wrappee(gotcha_wrappee_handle_t handle);

/* Higher is further out, and the default is -1. Among equals, the first to wrap is further out. */
GOTCHA_EXPORT enum gotcha_error_t gotcha_set_priority(const char *tool, int priority);
GOTCHA_EXPORT enum gotcha_error_t gotcha_get_priority(const char *tool, int *priority);

/* These choose whose calls the following wraps redirect, for the whole process. A wrap keeps the
 * filter that it was made under. */

/* Objects whose path contains `substring`. The main program's path is empty. */
GOTCHA_EXPORT void gotcha_filter_libraries_by_name(const char *substring);

/* The object that was loaded last before the wrap, and any later ones. */
GOTCHA_EXPORT void gotcha_only_filter_last(void);

/* Objects for which `filter` is not 0. Each wrap asks at most once about each. */
GOTCHA_EXPORT void gotcha_set_library_filter_func(int (*filter)(struct link_map *));

/* All objects. */
GOTCHA_EXPORT void gotcha_restore_library_filter_func(void);

#ifdef __cplusplus
}
#endif

#endif
