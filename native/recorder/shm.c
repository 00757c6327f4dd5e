/* SPDX-License-Identifier: Apache-2.0 */
#include "shm.h"

#include "mpitrace_table.h"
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
#include <time.h>
#include <unistd.h>

#define PATH_BYTES 128
/* Killed ranks' tables take memory from later jobs, so each user keeps only so many. */
#define KEPT_BYTES ((off_t)64 << 20)
#define KEPT_SECONDS ((time_t)24 * 3600)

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

struct kept_table {
    struct timespec modified;
    off_t bytes;
    char path[PATH_BYTES];
};

static bool is_kept(struct kept_table *table)
{
    int file = open(table->path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (file < 0)
        return false;
    static struct mpitrace_table header;
    struct stat status = {0};
    bool is_read = read(file, &header, sizeof header) == sizeof header && fstat(file, &status) == 0;
    close(file);
    table->modified = status.st_mtim;
    table->bytes = status.st_blocks * S_BLKSIZE;
    /*
     * Only a saver's heartbeat keeps the file's time current, so a table without one never expires.
     */
    bool is_old = header.saved.timestamp && time(NULL) - status.st_mtime > KEPT_SECONDS;
    return is_read && header.flags & MPITRACE_TABLE_KEPT && !is_old;
}

static int newest_first(const void *first, const void *second)
{
    const struct timespec *a = &((const struct kept_table *)first)->modified;
    const struct timespec *b = &((const struct kept_table *)second)->modified;
    return a->tv_sec != b->tv_sec ? (a->tv_sec < b->tv_sec) - (a->tv_sec > b->tv_sec)
                                  : (int)(b->tv_nsec - a->tv_nsec);
}

static void remove_oldest(struct kept_table *tables, size_t count)
{
    qsort(tables, count, sizeof *tables, newest_first);
    off_t bytes = 0;
    for (size_t i = 0; i < count; i++)
        if ((bytes += tables[i].bytes) > KEPT_BYTES)
            unlink(tables[i].path);
}

static bool has_collector(const char *table)
{
    char path[PATH_BYTES];
    snprintf(path, sizeof path, "%.*s", (int)(strrchr(table, '.') - table), table);
    return holder_of(path) == ALIVE;
}

static void sweep(void)
{
    char prefix[32];
    int prefix_length = snprintf(prefix, sizeof prefix, "mpitrace.%u.", geteuid());
    DIR *folder = opendir(SHM_FOLDER);
    if (!folder)
        return;
    struct kept_table *kept = NULL;
    size_t count = 0;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        struct kept_table table;
        if (strncmp(entry->d_name, prefix, prefix_length) != 0 || strstr(entry->d_name, ".table") ||
            snprintf(table.path, PATH_BYTES, SHM_FOLDER "/%s", entry->d_name) >= PATH_BYTES ||
            holder_of(table.path) != GONE || has_collector(table.path))
            continue;
        if (!is_kept(&table)) {
            unlink(table.path);
            continue;
        }
        struct kept_table *grown = realloc(kept, (count + 1) * sizeof *kept);
        if (!grown)
            break;
        kept = grown;
        kept[count++] = table;
    }
    closedir(folder);
    if (kept)
        remove_oldest(kept, count);
    free(kept);
}

const char *mpitrace_run_name(void)
{
    const char *run = secure_getenv("MPITRACE_RUN");
    return run && run[0] && !run[strspn(run, "0123456789abcdef")] ? run : SITE_RUN;
}

void *mpitrace_shm_create(uint64_t id, size_t size)
{
    sweep();
    snprintf(collector_path, sizeof collector_path, SHM_FOLDER "/mpitrace.%u.%.32s", geteuid(),
             mpitrace_run_name());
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

int mpitrace_shm_open(void)
{
    return open(table_path, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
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
