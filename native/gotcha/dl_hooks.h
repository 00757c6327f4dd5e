/* Follows dlopen, dlclose, dlsym and dlvsym, without changing what they do. */
#ifndef MPITRACE_DL_HOOKS_H
#define MPITRACE_DL_HOOKS_H

#include <stdbool.h>

struct dl_callbacks {
    /* Objects may have been loaded or unloaded. The result is ignored. */
    bool (*objects_changed)(void);
    /* Returns what dlsym should give `caller` for `name`, having found it at `address`. */
    void *(*symbol_found)(const void *caller, void *handle, const char *name, void *address);
};

/* Adds the innermost layer of each. Call it once, under the loader's lock. `callbacks` must stay
 * valid for ever. */
void dl_hooks_add(const struct dl_callbacks *callbacks);

#endif
