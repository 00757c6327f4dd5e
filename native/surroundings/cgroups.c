/* SPDX-License-Identifier: Apache-2.0 */
#include "cgroups.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MICROSECOND 1000
/* A user who has been delegated a cgroup can nest hundreds below it. */
#define DEEPEST 32

static const char *const names[CONTROLLERS] = {"cpu", "memory", "cpuset"};

/* Whether a list with commas, which ends at a colon or a blank, has the name. */
static bool lists(const char *list, const char *name)
{
    for (size_t length;; list += length + 1) {
        length = strcspn(list, ",: ");
        if (length == strlen(name) && !strncmp(list, name, length))
            return true;
        if (list[length] != ',')
            return false;
    }
}

/* Without the slash at its end that only the root has. */
static bool copy_path(char to[CGROUP_PATH_BYTES], const char *from, size_t length)
{
    if (*from != '/' || length >= CGROUP_PATH_BYTES)
        return false;
    (void)snprintf(to, CGROUP_PATH_BYTES, "%.*s", length == 1 ? 0 : (int)length, from);
    return true;
}

void cgroups_init(struct cgroups *cgroups, int root)
{
    *cgroups = (struct cgroups){.root = root};
    char *rest = read_text(root, "proc/self/mountinfo");
    for (const char *line; (line = strsep(&rest, "\n"));) {
        const char *type = strstr(line, " - cgroup");
        const char *top = word(line, 3);
        const char *point = word(line, 4);
        struct hierarchy mounted;
        if (!type || !copy_path(mounted.top, top, strcspn(top, " ")) ||
            !copy_path(mounted.mount_point, point, strcspn(point, " ")))
            continue;
        mounted.version = lists(word(type, 1), "cgroup2") ? 2 : 1;
        /* Where both versions are mounted, a controller is version 1's if that has it. */
        for (int i = 0; i < CONTROLLERS; i++)
            if (mounted.version == 2
                    ? !cgroups->hierarchies[i].version
                    : cgroups->hierarchies[i].version != 1 && lists(word(type, 3), names[i]))
                cgroups->hierarchies[i] = mounted;
    }
}

static const char *read_file(const struct cgroups *cgroups, const struct cgroup *cgroup,
                             const char *in_version_1, const char *in_version_2)
{
    const struct hierarchy *hierarchy = &cgroups->hierarchies[cgroup->controller];
    return read_text(cgroups->root, ".%s%s/%s", hierarchy->mount_point,
                     cgroup->path + strlen(hierarchy->top),
                     cgroup->version == 1 ? in_version_1 : in_version_2);
}

static void read_cpu(const struct cgroups *cgroups, struct cgroup *cgroup)
{
    const char *text = read_file(cgroups, cgroup, "cpu.cfs_quota_us", "cpu.max");
    cgroup->is_readable = *text;
    if ((cgroup->limit = number(text, MICROSECOND)) < 0)
        return;
    text = cgroup->version == 1 ? read_file(cgroups, cgroup, "cpu.cfs_period_us", NULL)
                                : word(text, 1);
    cgroup->period_ns = number(text, MICROSECOND);
    text = read_file(cgroups, cgroup, "cpu.stat", "cpu.stat");
    cgroup->events = number(after_key(text, "nr_throttled "), 1);
    cgroup->lost_ns = cgroup->version == 1
                          ? number(after_key(text, "throttled_time "), 1)
                          : number(after_key(text, "throttled_usec "), MICROSECOND);
}

static int64_t sum(int64_t first, int64_t second)
{
    return first < 0 || second < 0 ? first : first + second;
}

static void read_memory(const struct cgroups *cgroups, struct cgroup *cgroup)
{
    bool is_old = cgroup->version == 1;
    cgroup->limit = number(read_file(cgroups, cgroup, "memory.limit_in_bytes", "memory.max"), 1);
    /* Above this one, the kernel does not kill but slows the cgroup down. */
    int64_t high = is_old ? UNKNOWN : number(read_file(cgroups, cgroup, NULL, "memory.high"), 1);
    if (high >= 0 && (cgroup->limit < 0 || high < cgroup->limit))
        cgroup->limit = high;
    if (cgroup->limit < 0)
        return;
    const char *text = read_file(cgroups, cgroup, "memory.stat", "memory.stat");
    cgroup->charged_bytes = sum(number(after_key(text, is_old ? "total_rss " : "anon "), 1),
                                number(after_key(text, is_old ? "total_shmem " : "shmem "), 1));
    text = read_file(cgroups, cgroup, "memory.failcnt", "memory.events");
    if (is_old) {
        cgroup->events = number(text, 1);
        /* Where swap is limited alike, as Slurm does, that limit is the one that is hit. */
        text = read_file(cgroups, cgroup, "memory.memsw.failcnt", NULL);
        cgroup->events = sum(cgroup->events, number(text, 1));
        cgroup->lost_ns = UNKNOWN;
        return;
    }
    cgroup->events = sum(number(after_key(text, "max "), 1), number(after_key(text, "high "), 1));
    text =
        strstr(after_key(read_file(cgroups, cgroup, NULL, "memory.pressure"), "some "), "total=");
    cgroup->lost_ns = text ? number(text + strlen("total="), MICROSECOND) : UNKNOWN;
}

static struct cgroup *find(struct cgroups *cgroups, enum controller controller, const char *path,
                           struct cgroup *parent)
{
    struct cgroup *cgroup = cgroups->known;
    while (cgroup && (cgroup->controller != controller || strcmp(cgroup->path, path) != 0))
        cgroup = cgroup->next;
    if (cgroup || !(cgroup = calloc(1, sizeof *cgroup)))
        return cgroup;
    cgroup->next = cgroups->known;
    cgroups->known = cgroup;
    cgroup->parent = parent;
    cgroup->controller = controller;
    cgroup->version = cgroups->hierarchies[controller].version;
    (void)snprintf(cgroup->path, sizeof cgroup->path, "%.*s", (int)sizeof cgroup->path - 1, path);
    if (controller == CPU)
        read_cpu(cgroups, cgroup);
    else if (controller == MEMORY)
        read_memory(cgroups, cgroup);
    else
        cgroup->cpus = parse_cpus(
            read_file(cgroups, cgroup, "cpuset.effective_cpus", "cpuset.cpus.effective"));
    return cgroup;
}

static struct cgroup *find_with_parents(struct cgroups *cgroups, enum controller controller,
                                        char *path)
{
    const char *top = cgroups->hierarchies[controller].top;
    size_t end = strlen(top);
    /* A cgroup outside our own cgroup namespace starts with dots. */
    if (strstr(path, top) != path || (path[end] && path[end] != '/') || strstr(path, "/.."))
        return NULL;
    struct cgroup *cgroup = NULL;
    for (int depth = 0;; depth++) {
        char next = path[end];
        path[end] = 0;
        cgroup = find(cgroups, controller, path, cgroup);
        if (!cgroup || !next || depth == DEEPEST)
            return cgroup;
        path[end] = next;
        end += 1 + strcspn(path + end + 1, "/");
    }
}

void cgroups_of(struct cgroups *cgroups, int pid, const struct cgroup *found[CONTROLLERS])
{
    char paths[CONTROLLERS][CGROUP_PATH_BYTES];
    bool has_path[CONTROLLERS] = {0};
    char *rest = read_text(cgroups->root, "proc/%d/cgroup", pid);
    for (const char *line; (line = strsep(&rest, "\n"));) {
        const char *list = strchr(line, ':');
        const char *path = list ? strchr(++list, ':') : NULL;
        for (int i = 0; path && i < CONTROLLERS; i++) {
            int version = cgroups->hierarchies[i].version;
            if (version && lists(list, version == 1 ? names[i] : ""))
                has_path[i] = copy_path(paths[i], path + 1, strlen(path + 1));
        }
    }
    for (int i = 0; i < CONTROLLERS; i++)
        found[i] = has_path[i] ? find_with_parents(cgroups, i, paths[i]) : NULL;
}

void cgroups_forget(struct cgroups *cgroups)
{
    for (struct cgroup *cgroup; (cgroup = cgroups->known); free(cgroup))
        cgroups->known = cgroup->next;
}
