/*
 * Maps files as its arguments say. It pauses at "ready", makes 31 barriers if it is built with
 * WITH_MPI, and pauses at "done".
 *
 *   code FILE          as the loader would, but whatever it holds
 *   table FILE         as the recorder would
 *   name TEXT          is not a file: the name that /proc gives
 *   wait CHECKPOINT    before it goes on to the next
 */
#include "handshake.h"
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>

enum { PAGE = 4096 };

int MPI_Barrier(int);

static void map(const char *path, int protection, int flags)
{
    int fd = open(path, protection & PROT_WRITE ? O_RDWR : O_RDONLY);
    if (mmap(NULL, PAGE, protection, flags, fd, 0) == MAP_FAILED)
        exit(2);
    close(fd);
}

int main(int argc, char **argv)
{
    for (int i = 1; i + 1 < argc; i += 2) {
        const char *value = argv[i + 1];
        if (!strcmp(argv[i], "code"))
            map(value, PROT_READ | PROT_EXEC, MAP_PRIVATE);
        else if (!strcmp(argv[i], "table"))
            map(value, PROT_READ | PROT_WRITE, MAP_SHARED);
        else if (!strcmp(argv[i], "name"))
            prctl(PR_SET_NAME, value);
        else if (!strcmp(argv[i], "wait"))
            pause_at(value);
    }
    pause_at("ready");
#ifdef WITH_MPI
    for (int i = 0; i < 31; i++)
        MPI_Barrier(0);
#endif
    pause_at("done");
    return 0;
}
