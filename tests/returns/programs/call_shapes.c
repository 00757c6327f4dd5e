/* Calls the functions that its arguments name, and tells how often each returned other than 0. */
#include "handshake.h"
#include <dlfcn.h>
#include <limits.h>

int MPI_Init(int), MPI_Finalize(int);

int main(int argc, char **argv)
{
    static const int values[] = {0, 1, 3, -1, INT_MIN};
    MPI_Init(0);
    pause_at("ready");
    for (int name = 1; name < argc; name++) {
        int (*function)(int, int) = dlsym(RTLD_DEFAULT, argv[name]);
        int errors = 0;
        for (int call = 0; call < 23; call++)
            errors += function(values[call / 5], values[call % 5]) != 0;
        tell(argv[name], errors);
    }
    pause_at("done");
    return MPI_Finalize(0);
}
