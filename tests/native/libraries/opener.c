#include <dlfcn.h>

#include "subject.h"

void *opener_open(const char *path)
{
    return dlopen(path, RTLD_LAZY);
}

void *opener_find(void *handle, const char *name)
{
    return dlsym(handle, name);
}
