/* mpitrace-copy-file PID INODE PATH outline|whole: copies a file that the process maps into the
 * empty file that is its standard input. It prints an errno and a digest. See mapped_file.h. */
#include "mapped_file.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SECONDS = 60 };

int main(int argc, char **argv)
{
    if (argc != 5)
        return 2;
    alarm(SECONDS);
    const struct mapping mapping = {.inode = strtoull(argv[2], NULL, 10), .path = argv[3]};
    enum extent extent = strcmp(argv[4], "whole") == 0 ? WHOLE_FILE : OUTLINE;
    struct copy_result result =
        mapped_file_copy((pid_t)strtol(argv[1], NULL, 10), &mapping, extent, STDIN_FILENO);
    return printf("%d %" PRIu64 "\n", result.error, result.digest) < 0;
}
