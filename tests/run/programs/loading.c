/* Finds a plug-in through $ORIGIN, three times, and prints what the loader says. */
#include "stand_in.h"

#include <dlfcn.h>

static void probe(void *scope, const char *name)
{
    void *found = dlsym(scope, name);
    const char *error = dlerror();
    printf("%s: %s, %s\n", name, found ? "found" : "NULL", error ? error : "no error");
}

int main(void)
{
    probe(RTLD_DEFAULT, "MPI_Barrier");
    for (int round = 0; round < 3; round++) {
        void *plugin = dlopen("libplugin.so", round ? RTLD_LAZY : RTLD_NOW);
        CHECK(plugin && !dlerror());
        probe(plugin, "MPI_Barrier");
        probe(plugin, "MPI_Absent");
        probe(RTLD_NEXT, "MPI_Barrier");
        CHECK(((int (*)(void))dlsym(plugin, "work"))() == 5);
        CHECK(dlclose(plugin) == 0 && !dlopen("libplugin.so", RTLD_NOW | RTLD_NOLOAD));
    }
    CHECK(!dlopen("libabsent.so", RTLD_NOW));
    puts(dlerror());
    return 0;
}
