/* Follows dlopen, dlclose, dlsym and dlvsym, without changing what they do. */
#ifndef MPITRACE_DL_HOOKS_H
#define MPITRACE_DL_HOOKS_H

/* Adds the innermost layer of each. Call it once, under the loader's lock. */
void dl_hooks_add(void);

/* What dlsym should give `caller` for `name`, having found it at `address`. In interpose.c. */
void *interpose_lookup_result(const void *caller, void *handle, const char *name, void *address);

#endif
