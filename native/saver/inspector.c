/* SPDX-License-Identifier: Apache-2.0 */
#include "inspector.h"

#include "helper.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* A wheel's commands are in the `bin` beside this `lib`. */
#define INSTALLED_SAVER "/lib*/python*/*-packages/mpitrace/_bundle/libexec/mpitrace-saver"

static char command[PATH_MAX + sizeof "/bin/mpitrace"];
static pid_t inspector;

void inspector_find(const char *saver)
{
    char path[PATH_MAX];
    if (!realpath(saver, path))
        return;
    for (const char *rest = path; rest; rest = strchr(rest + 1, '/'))
        if (fnmatch(INSTALLED_SAVER, rest, FNM_PATHNAME) == 0)
            snprintf(command, sizeof command, "%.*s/bin/mpitrace", (int)(rest - path), path);
}

/* A scheduler's signals stay blocked, as they are in the saver. */
static void become_inspector(const struct watched *ranks, char *output)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    (void)signal(SIGCHLD, SIG_DFL);
    close_all_but(-1, -1);
    int score = open("/proc/self/oom_score_adj", O_WRONLY);
    dprintf(score, "1000");
    close(score);
    if (open("/dev/null", O_RDWR) != STDIN_FILENO || dup(0) < 0 || dup(0) < 0)
        return;
    /* These are meant for the job's Python. */
    unsetenv("PYTHONHOME");
    unsetenv("PYTHONPATH");
    size_t count = 0;
    for (const struct watched *rank = ranks; rank; rank = rank->next)
        count++;
    char *start[] = {command, "_inspect", output};
    char **arguments = (char **)calloc(count + 1 + sizeof start / sizeof *start, sizeof *start);
    if (!arguments)
        return;
    char **next = (char **)mempcpy((void *)arguments, (void *)start, sizeof start);
    for (const struct watched *rank = ranks; rank; rank = rank->next)
        if (asprintf(next++, "%d", rank->pid) < 0)
            _exit(1);
    execv(command, arguments);
    _exit(1);
}

/* Not posix_spawn(), which would wait with the child for a file system that hangs. */
void inspector_start(const struct watched *ranks, char *output)
{
    inspector = command[0] ? fork() : -1;
    if (inspector == 0) {
        become_inspector(ranks, output);
        _exit(1);
    }
}

bool inspector_is_running(void)
{
    if (inspector > 0 && waitpid(inspector, NULL, WNOHANG) != 0)
        inspector = 0;
    return inspector > 0;
}

void inspector_stop(void)
{
    /* It may be stuck in the kernel, so the kernel is left to reap it. */
    (void)signal(SIGCHLD, SIG_IGN);
    if (inspector_is_running())
        kill(inspector, SIGKILL);
    inspector = 0;
}
