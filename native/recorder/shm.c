/* SPDX-License-Identifier: Apache-2.0 */
#include "shm.h"

#include "system.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define PATH_BYTES 128

static char collector_path[PATH_BYTES];
static char table_path[PATH_BYTES + 32];

enum holder { UNKNOWN, ALIVE, GONE };

static enum holder holder_of(const char *path)
{
    int file = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (file < 0)
        return UNKNOWN;
    enum holder holder = UNKNOWN;
    struct stat status;
    if (fstat(file, &status) == 0 && status.st_uid == geteuid() && status.st_size > 0)
        holder = flock(file, LOCK_SH | LOCK_NB) == 0 ? GONE : ALIVE;
    close(file);
    return holder;
}

static void sweep(void)
{
    char prefix[32];
    int prefix_length = snprintf(prefix, sizeof prefix, "mpitrace.%u.", geteuid());
    DIR *folder = opendir(SHM_FOLDER);
    if (!folder)
        return;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        char path[PATH_BYTES];
        if (strncmp(entry->d_name, prefix, prefix_length) != 0 || strstr(entry->d_name, ".table") ||
            snprintf(path, sizeof path, SHM_FOLDER "/%s", entry->d_name) >= PATH_BYTES ||
            holder_of(path) != GONE)
            continue;
        *strrchr(path, '.') = '\0';
        if (holder_of(path) != ALIVE)
            unlinkat(dirfd(folder), entry->d_name, 0);
    }
    closedir(folder);
}

static const char *run_name(void)
{
    const char *run = secure_getenv("MPITRACE_RUN");
    return run && run[0] && !run[strspn(run, "0123456789abcdef")] ? run : "site";
}

void *mpitrace_shm_create(uint64_t id, size_t size)
{
    sweep();
    snprintf(collector_path, sizeof collector_path, SHM_FOLDER "/mpitrace.%u.%.32s", geteuid(),
             run_name());
    snprintf(table_path, sizeof table_path, "%s.%016" PRIx64, collector_path, id);
    if (!mpitrace_may_write(size))
        return NULL;
    int file = open(table_path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0)
        return NULL;
    void *table = MAP_FAILED;
    /* The mapping keeps the lock, so the job is left with no descriptor of ours. */
    if (flock(file, LOCK_EX | LOCK_NB) == 0 && ftruncate(file, (off_t)size) == 0)
        table = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    int cause = errno;
    close(file);
    if (table != MAP_FAILED)
        return table;
    mpitrace_shm_remove();
    errno = cause;
    return NULL;
}

const char *mpitrace_shm_name(void)
{
    return table_path + sizeof SHM_FOLDER;
}

bool mpitrace_shm_is_collected(void)
{
    return holder_of(collector_path) == ALIVE;
}

void mpitrace_shm_remove(void)
{
    unlink(table_path);
}
