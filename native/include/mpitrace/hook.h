/* Argument-free wrappers: callbacks around any function, whatever its signature. In libgotcha. */
#ifndef MPITRACE_HOOK_H
#define MPITRACE_HOOK_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define MPITRACE_HOOK_DEFAULT_STACK_WORDS 32
#define MPITRACE_HOOK_MAX_STACK_WORDS 4096

struct mpitrace_hook;

/* One call. Valid only during a callback. Later releases may add fields at the end. */
struct mpitrace_hook_call {
    const char *name; /* stays valid, and is the same pointer for every call of this name */
    void *target;     /* the function, or the next wrapper inward */
    void *caller;     /* the return address */
    void *data;       /* from the configuration */
    uint64_t value;   /* starts as 0; post_call gets what pre_call left here */
};

/* Runs on the calling thread, and must return. It may change errno and call anything: calls that it
 * makes are not hooked. */
typedef void mpitrace_hook_callback(struct mpitrace_hook_call *call);

/* Zero what you do not set. */
struct mpitrace_hook_config {
    size_t size;         /* sizeof(struct mpitrace_hook_config) */
    const char *pattern; /* a function's name, or a glob as for fnmatch */
    mpitrace_hook_callback *pre_call;
    /* Does not run if the call is left by an exception, longjmp or cancellation. Nor does it run
     * for functions that return twice or ask who called them: the setjmp family, getcontext, vfork,
     * dlopen, dlmopen, dlsym and dlvsym. */
    mpitrace_hook_callback *post_call;
    void *data;
    /* Higher is further out, on the scale of gotcha_set_priority, whose default is -1. */
    int priority;
    /* With a post_call, this many 8-byte words of stack arguments are forwarded, and a function
     * that takes more gets garbage. 0 means the default. */
    unsigned stack_words;
};

/* Hooks the matching functions, in objects that are loaded now or later. Thread-safe. Copies the
 * configuration, and keeps the objects that hold the callbacks loaded. `added` may be NULL.
 *
 * Returns 0, even if nothing matches yet, or, with nothing hooked:
 *   EINVAL   no pattern, no callback, too small a size or too many stack words
 *   ENOTSUP  a field is set that this release does not know
 *   ENOMEM   out of memory, or past the limit of 16,384 hooked functions */
__attribute__((__visibility__("default"))) int
mpitrace_hook_add(const struct mpitrace_hook_config *config, struct mpitrace_hook **added);

/* Removes a hook. Thread-safe. A call that is under way still gets its callbacks, so `data` must
 * outlive such calls. Returns 0, or EINVAL if `hook` is not in effect. */
__attribute__((__visibility__("default"))) int mpitrace_hook_remove(struct mpitrace_hook *hook);

#ifdef __cplusplus
}
#endif

#endif
