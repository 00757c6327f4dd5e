/* SPDX-License-Identifier: Apache-2.0 */
#include "saved_jobs.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <pwd.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define KEPT_JOBS 100
#define KEPT_BYTES ((off_t)1 << 30)
#define KEPT_SECONDS ((time_t)30 * 24 * 3600)
/* A job that was saved this lately may be running. */
#define RUNNING_SECONDS ((time_t)20 * 60)

static char root[PATH_MAX];
static bool has_added_job;

static bool find_root(void)
{
    const char *state = getenv("XDG_STATE_HOME");
    if (state && state[0] == '/')
        return snprintf(root, sizeof root, "%s/mpitrace", state) < PATH_MAX;
    const char *home = getenv("HOME");
    const struct passwd *account = home ? NULL : getpwuid(geteuid());
    home = account ? account->pw_dir : home;
    return home && home[0] == '/' &&
           snprintf(root, sizeof root, "%s/.local/state/mpitrace", home) < PATH_MAX;
}

/* Under sudo, HOME may be a user's, who could not use or remove what root made there. */
static bool make_root(void)
{
    struct stat status = {0};
    char path[PATH_MAX];
    for (const char *end = root; *end;) {
        end = strchrnul(end + 1, '/');
        snprintf(path, sizeof path, "%.*s", (int)(end - root), root);
        if (stat(path, &status) != 0 && !(geteuid() == 0 && status.st_uid != 0))
            mkdir(path, 0700);
    }
    return stat(root, &status) == 0 && status.st_uid == geteuid();
}

const char *make_job_folder(const char *job)
{
    static char path[PATH_MAX + NAME_MAX];
    if (!find_root() || !make_root())
        return NULL;
    snprintf(path, sizeof path, "%s/%s", root, job);
    if (mkdir(path, 0700) == 0)
        has_added_job = true;
    else if (errno != EEXIST)
        return NULL;
    return path;
}

/* The size of a job's node files, drafts and evidence. No other file is the saver's to remove. */
static off_t visit_node_files(int jobs, const char *job, bool removes)
{
    int file = openat(jobs, job, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
    DIR *folder = file < 0 ? NULL : fdopendir(file);
    if (!folder)
        return 0;
    off_t bytes = 0;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        struct stat status;
        const char *name = entry->d_name;
        if (fnmatch("?(.)mpitrace.*@(" NODE_FILE_SUFFIX "|" EVIDENCE_SUFFIX ")", name,
                    FNM_EXTMATCH) != 0 ||
            fstatat(file, name, &status, AT_SYMLINK_NOFOLLOW) != 0)
            continue;
        bytes += status.st_size;
        if (removes)
            unlinkat(file, name, 0);
    }
    closedir(folder);
    return bytes;
}

struct job {
    time_t modified;
    char name[NAME_MAX + 1];
};

static int newest_first(const void *first, const void *second)
{
    time_t a = ((const struct job *)first)->modified;
    time_t b = ((const struct job *)second)->modified;
    return (a < b) - (a > b);
}

static size_t list_jobs(DIR *folder, struct job **jobs)
{
    size_t count = 0;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        struct stat status;
        if (entry->d_name[0] == '.' ||
            fstatat(dirfd(folder), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0)
            continue;
        struct job *grown = realloc(*jobs, (count + 1) * sizeof **jobs);
        if (!grown)
            break;
        *jobs = grown;
        grown[count].modified = status.st_mtime;
        snprintf(grown[count++].name, sizeof grown->name, "%s", entry->d_name);
    }
    if (count)
        qsort(*jobs, count, sizeof **jobs, newest_first);
    return count;
}

void prune_saved_jobs(void)
{
    DIR *folder = has_added_job ? opendir(root) : NULL;
    if (!folder)
        return;
    has_added_job = false;
    struct job *jobs = NULL;
    size_t count = list_jobs(folder, &jobs);
    size_t kept = 0;
    off_t bytes = 0;
    for (size_t i = 0; i < count; i++) {
        time_t age = time(NULL) - jobs[i].modified;
        if (age < RUNNING_SECONDS)
            continue;
        if (age < KEPT_SECONDS && kept < KEPT_JOBS && bytes < KEPT_BYTES) {
            off_t size = visit_node_files(dirfd(folder), jobs[i].name, false);
            bytes += size;
            kept += size > 0;
        } else {
            visit_node_files(dirfd(folder), jobs[i].name, true);
            unlinkat(dirfd(folder), jobs[i].name, AT_REMOVEDIR);
        }
    }
    free(jobs);
    closedir(folder);
}
