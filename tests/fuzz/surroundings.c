/* The input is the text of each file below, with form feeds between, for one reading after another.
 */
#include "surroundings.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *const names[] = {
    "proc/self/mountinfo",
    "proc/stat",
    "proc/meminfo",
    "proc/100/stat",
    "proc/100/status",
    "proc/100/io",
    "proc/100/cgroup",
    "proc/100/fdinfo/3",
    "proc/100/task/100/stat",
    "proc/100/task/100/schedstat",
    "proc/100/task/101/status",
    "proc/100/task/101/schedstat",
    "proc/200/stat",
    "proc/200/cgroup",
    "sys/fs/cgroup/job_7/cpu.max",
    "sys/fs/cgroup/job_7/cpu.stat",
    "sys/fs/cgroup/job_7/memory.max",
    "sys/fs/cgroup/job_7/memory.stat",
    "sys/fs/cgroup/job_7/memory.events",
    "sys/fs/cgroup/job_7/memory.pressure",
    "sys/fs/cgroup/job_7/cpuset.cpus.effective",
    "sys/fs/cgroup/cpu,cpuacct/job_7/cpu.cfs_quota_us",
    "sys/fs/cgroup/cpu,cpuacct/job_7/cpu.cfs_period_us",
    "sys/fs/cgroup/cpu,cpuacct/job_7/cpu.stat",
    "sys/fs/cgroup/memory/job_7/memory.limit_in_bytes",
    "sys/fs/cgroup/memory/job_7/memory.stat",
};

static char root[] = "/dev/shm/fuzzed-node-XXXXXX";

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    return remove(path);
}

static void remove_root(void)
{
    nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static bool has_folders;

/* Makes the folders that it is in. */
static const char *path_of(const char *name)
{
    static char path[256];
    snprintf(path, sizeof path, "%s/%s", root, name);
    for (char *slash = path + strlen(root); !has_folders && (slash = strchr(slash + 1, '/'));
         *slash = '/') {
        *slash = 0;
        mkdir(path, 0700);
    }
    return path;
}

static const char *write_files(const char *text, const char *end)
{
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        const char *stop = memchr(text, '\f', (size_t)(end - text));
        FILE *file = fopen(path_of(names[i]), "w");
        fwrite(text, 1, (size_t)((stop ? stop : end) - text), file);
        fclose(file);
        text = stop ? stop + 1 : end;
    }
    has_folders = true;
    return text;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (strstr(root, "XXXXXX") &&
        (!mkdtemp(root) || atexit(remove_root) || symlink("/data", path_of("proc/100/fd/3"))))
        abort();
    const char *end = (const char *)data + size;
    const char *text = write_files((const char *)data, end);
    struct node *node = surroundings_open(root);
    struct watched_rank *rank = surroundings_add(node, 100, 0, 1000000000);
    for (int64_t second = 2; text < end && second < 6; second++) {
        text = write_files(text, end);
        surroundings_update(node, second * 1000000000, true);
    }
    if (surroundings_of(rank)->usage.ns > 4000000000)
        abort();
    surroundings_close(node);
    return 0;
}
