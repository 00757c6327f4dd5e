/* Loaded late, in several copies that differ in VALUE. */
#include <dlfcn.h>

#include "subject.h"

int plugin_constructed;

int plugin_value(void)
{
    return VALUE;
}

int plugin_run(void)
{
    return plugin_value();
}

int plugin_add(int value)
{
    return subject_add(value, VALUE);
}

void *plugin_find(const char *name)
{
    return dlsym(RTLD_DEFAULT, name);
}

__attribute__((constructor)) static void construct(void)
{
    plugin_constructed = subject_negate(VALUE);
}
