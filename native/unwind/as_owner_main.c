/* mpitrace-as-owner PID PROGRAM_FD ARGUMENT...: runs another project's reader of processes within
 * a helper's limits. Root becomes the process's user, since that reader opens files by the names
 * that the process gives it. */
#include "confine.h"
#include "owner.h"

#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

enum { SECONDS = 5, OUTPUT_BYTES = 16 << 20, REFUSED = 126 };

int main(int argc, char **argv)
{
    if (argc < 4 || !become_owner((pid_t)strtol(argv[1], NULL, 10)))
        return REFUSED;
    confine_limits();
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){OUTPUT_BYTES, OUTPUT_BYTES});
    confine_time(SECONDS);
    fexecve((int)strtol(argv[2], NULL, 10), argv + 3, (char *[]){NULL});
    return REFUSED;
}
