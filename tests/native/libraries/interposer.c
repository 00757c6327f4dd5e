/* A classic preloaded tool: it defines the names, with no version, and adds 100 to the results. */
#include <dlfcn.h>

#include "subject.h"

int subject_add(int a, int b)
{
    return ((int (*)(int, int))dlsym(RTLD_NEXT, "subject_add"))(a, b) + 100;
}

int versioned(void)
{
    return ((int (*)(void))dlvsym(RTLD_NEXT, "versioned", "VERSION_2"))() + 100;
}
