/* SPDX-License-Identifier: Apache-2.0 */
#include "memory.h"

#include "helper.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define RECENT_NS 2000000000ULL

/* The node's count of kills: as of one or two periods ago plus those claimed, and as of the last.
 */
static int64_t explained_kills = -1, latest_kills = -1;

/* -1 if the file has no such count. */
static int64_t read_kills(const char *path)
{
    static const char key[] = "oom_kill ";
    FILE *file = fopen(path, "re");
    int64_t number = -1;
    for (char line[128]; file && number < 0 && fgets(line, sizeof line, file);)
        if (strncmp(line, key, strlen(key)) == 0)
            number = strtoll(line + strlen(key), NULL, 10);
    if (file)
        (void)fclose(file);
    return number;
}

/* Returns the version of its control groups, or 0. */
static int find_folder(pid_t pid, char *folder, size_t room)
{
    char line[PATH_MAX / 2];
    (void)snprintf(line, sizeof line, "/proc/%d/cgroup", pid);
    FILE *file = fopen(line, "re");
    int version = 0;
    while (file && version != 1 && fgets(line, sizeof line, file)) {
        const char *controller = strstr(line, ":memory:");
        line[strcspn(line, "\n")] = '\0';
        if (controller)
            (void)snprintf(folder, room, "/sys/fs/cgroup/memory%s", strchr(controller, '/'));
        else if (strncmp(line, "0::", 3) == 0)
            (void)snprintf(folder, room, "/sys/fs/cgroup%s", line + 3);
        else
            continue;
        version = controller ? 1 : 2;
    }
    if (file)
        (void)fclose(file);
    return version;
}

void memory_group_init(struct memory_group *group, pid_t pid)
{
    char folder[PATH_MAX - NAME_MAX];
    char path[PATH_MAX];
    *group = (struct memory_group){0};
    int version = find_folder(pid, folder, sizeof folder);
    for (char *slash; version && (slash = strrchr(folder, '/')); *slash = '\0') {
        (void)snprintf(path, sizeof path, "%s/memory.%s", folder,
                       version == 1 ? "oom_control" : "events");
        if ((group->kills = read_kills(path)) >= 0) {
            group->kills_path = strdup(path);
            return;
        }
    }
}

void memory_group_deinit(struct memory_group *group)
{
    free(group->kills_path);
}

uint64_t memory_resident_bytes(pid_t pid)
{
    char text[128];
    read_process_file(pid, "statm", text, sizeof text);
    return strtoull(text + strcspn(text, " "), NULL, 10) * (uint64_t)sysconf(_SC_PAGESIZE);
}

void memory_forget_old_kills(void)
{
    static uint64_t due;
    uint64_t now = read_clock(CLOCK_MONOTONIC);
    if (now < due)
        return;
    int64_t kills = read_kills("/proc/vmstat");
    int64_t old = due ? latest_kills : kills;
    explained_kills = old > explained_kills ? old : explained_kills;
    latest_kills = kills;
    due = now + RECENT_NS;
}

int64_t memory_unclaimed_kills(const struct memory_group *group)
{
    if (explained_kills < 0)
        return -1;
    int64_t kills = read_kills("/proc/vmstat") - explained_kills;
    if (kills <= 0 || (group->kills_path && read_kills(group->kills_path) == group->kills))
        return 0;
    return kills;
}

void memory_claim_kill(void)
{
    explained_kills++;
}
