/* SPDX-License-Identifier: Apache-2.0 */
/*
 * When the process is Apptainer or Singularity, about to start MPI, starts it again with an option
 * that binds the recorder and the output folder into the container. Only here is it known that they
 * exist on this node, and binding a missing folder would end the job.
 */
#include "identity.h"

#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define FROM_INSTALLATION "/lib/libmpitrace-recorder.so"
/*
 * A name for the root folder that only glibc's loader expands. In an image that has musl, such as
 * Alpine, the recorder is then not found. If it were, the program would fail to start.
 */
#define GLIBC_ROOT "$ORIGIN/../../../../../../../../../../../../../../../../../../../../../../../.."

static bool is_one_of(const char *word, const char *const *patterns)
{
    while (*patterns && fnmatch(*patterns, word, 0) != 0)
        patterns++;
    return *patterns;
}

#define IS_ONE_OF(word, ...) is_one_of(word, (const char *const[]){__VA_ARGS__, NULL})

/* Other containers of a job's script are left as they are. */
static bool starts_mpi(char **arguments)
{
    for (char **entry = environ; entry && *entry; entry++)
        if (mpitrace_is_launcher_variable(*entry) &&
            IS_ONE_OF(*entry, "*RANK*=*", "*PROCID=*", "PMI_ID=*"))
            return true;
    for (; *arguments; arguments++)
        if (IS_ONE_OF(*arguments, "*mpirun*", "*mpiexec*"))
            return true;
    return false;
}

/* A writable image gets no new mount points, and a running instance no new mounts. */
static bool takes_binds(char **options)
{
    for (; *options; options++)
        if (IS_ONE_OF(*options, "-w", "-w[a-zA-Z]", "-[a-zA-Z]w", "--writable", "instance://*"))
            return false;
    return !getenv("APPTAINER_WRITABLE") && !getenv("SINGULARITY_WRITABLE");
}

static bool can_bind(const char *path)
{
    return path && path[0] == '/' && !strpbrk(path, ":,\\\"\n") && access(path, X_OK) == 0;
}

static void start_again(char **arguments, char **rest, char *option)
{
    size_t before = rest - arguments;
    size_t after = 0;
    while (rest[after])
        after++;
    char **all = (char **)calloc(before + 1 + after + 1, sizeof *all);
    if (!all)
        return;
    memcpy((void *)all, (void *)arguments, before * sizeof *all);
    all[before] = option;
    memcpy((void *)(all + before + 1), (void *)rest, after * sizeof *all);
    /* By its path, since the process takes its name from that. */
    static char program[PATH_MAX];
    if (realpath("/proc/self/exe", program))
        execv(program, all);
    free((void *)all);
}

__attribute__((constructor(101))) static void bind_into_container(int count, char **arguments)
{
    if (count < 2 || !IS_ONE_OF(basename(arguments[0]), "apptainer", "singularity"))
        return;
    char **rest = arguments + 1;
    while (*rest && **rest == '-')
        rest++;
    if (!*rest || !IS_ONE_OF(*rest++, "exec", "run") || !takes_binds(rest) || !starts_mpi(rest))
        return;
    char *preload = getenv("LD_PRELOAD");
    const char *end = preload ? strstr(preload, FROM_INSTALLATION) : NULL;
    if (!end)
        return;
    const char *path = end;
    while (path > preload && !strchr(": ", path[-1]))
        path--;
    /* The second time, the path is not absolute, which ends the matter. */
    char *installation = strndup(path, end - path);
    const char *folder = getenv("MPITRACE_OUTPUT_DIR");
    bool has_folder = can_bind(folder);
    char *option = NULL;
    char *for_glibc = NULL;
    if (can_bind(installation) &&
        asprintf(&option, "--bind=%s%s%s", installation, has_folder ? "," : "",
                 has_folder ? folder : "") >= 0 &&
        asprintf(&for_glibc, "%.*s" GLIBC_ROOT "%s", (int)(path - preload), preload, path) >= 0 &&
        setenv("LD_PRELOAD", for_glibc, 1) == 0)
        start_again(arguments, rest, option);
    free(for_glibc);
    free(option);
    free(installation);
}
