/* SPDX-License-Identifier: Apache-2.0 */
#include "process_state.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { TEXT_BYTES = 4096, MOST_ANCESTORS = 16 };

/* Leaves the text empty if the file cannot be read. */
static void read_text(const char *path, char text[TEXT_BYTES])
{
    int file = open(path, O_RDONLY);
    ssize_t length = file < 0 ? 0 : read(file, text, TEXT_BYTES - 1);
    text[length > 0 ? length : 0] = '\0';
    if (file >= 0)
        close(file);
}

static void read_proc(pid_t pid, const char *name, char text[TEXT_BYTES])
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    read_text(path, text);
}

static const char *after(const char *text, const char *label)
{
    const char *found = strstr(text, label);
    return found ? found + strlen(label) : "";
}

struct status {
    char state;
    pid_t parent, tracer;
};

static struct status read_status(pid_t pid)
{
    char text[TEXT_BYTES];
    read_proc(pid, "status", text);
    return (struct status){*after(text, "\nState:\t"),
                           (pid_t)strtol(after(text, "\nPPid:\t"), NULL, 10),
                           (pid_t)strtol(after(text, "\nTracerPid:\t"), NULL, 10)};
}

/* Our own helpers stop a thread for a moment, where perf events are refused. */
static bool is_ours(pid_t tracer)
{
    char name[TEXT_BYTES];
    read_proc(tracer, "comm", name);
    return strncmp(name, "mpitrace-", strlen("mpitrace-")) == 0;
}

/* `group` is the rest of a line of /proc/PID/cgroup. */
static bool group_says(const char *mount, const char *group, const char *file, const char *word)
{
    char path[PATH_MAX];
    char text[TEXT_BYTES];
    snprintf(path, sizeof path, "/sys/fs/cgroup%s%.*s/%s", mount, (int)strcspn(group, "\n"), group,
             file);
    read_text(path, text);
    return strstr(text, word) != NULL;
}

/* A frozen process looks asleep. Each of these files also covers the groups above. */
static bool is_frozen(pid_t pid)
{
    char groups[TEXT_BYTES + 1] = "\n";
    read_proc(pid, "cgroup", groups + 1);
    const char *version_1 = after(groups, ":freezer:");
    const char *version_2 = after(groups, "\n0::");
    return group_says("/freezer", version_1, "freezer.state", "FR") ||
           group_says("", version_2, "cgroup.events", "frozen 1") ||
           group_says("/unified", version_2, "cgroup.events", "frozen 1");
}

static bool is_stopped(struct status status)
{
    return status.state == 'T' || status.state == 't';
}

bool is_held(pid_t pid)
{
    struct status status = read_status(pid);
    if ((status.tracer ? !is_ours(status.tracer) : is_stopped(status)) || is_frozen(pid))
        return true;
    for (int i = 0; i < MOST_ANCESTORS && status.parent > 1; i++) {
        status = read_status(status.parent);
        if (is_stopped(status))
            return true;
    }
    return false;
}

bool is_runnable(pid_t pid)
{
    return read_status(pid).state == 'R';
}
