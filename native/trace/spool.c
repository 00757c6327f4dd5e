/* SPDX-License-Identifier: Apache-2.0 */
#include "spool.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/uio.h>
#include <unistd.h>

/* How often to check for room. On a shared file system each check is a request to a server. */
#define BYTES_BETWEEN_CHECKS (1 << 20)
#define NAME_BYTES 64

static int folder = -1;
static int file = -1;
static uint64_t spool_id;
static uint64_t segment;
static uint64_t segment_bytes;
static uint64_t bytes_since_check = BYTES_BETWEEN_CHECKS;
static bool has_room;

static const char *segment_name(uint64_t number)
{
    static char name[NAME_BYTES];
    snprintf(name, sizeof name, "%016" PRIx64 ".%" PRIu64 ".spool", spool_id, number);
    return name;
}

static int create(const char *name)
{
    return openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
}

bool spool_open(const char *path, uint64_t id)
{
    spool_id = id;
    folder = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return folder >= 0 && (file = create(segment_name(0))) >= 0;
}

static bool write_all(struct iovec *parts, int count)
{
    while (count) {
        ssize_t written = writev(file, parts, count);
        if (written < 0)
            return false;
        for (; count && (size_t)written >= parts->iov_len; parts++, count--)
            written -= (ssize_t)parts->iov_len;
        if (count)
            *parts = (struct iovec){(char *)parts->iov_base + written, parts->iov_len - written};
    }
    return true;
}

bool spool_write(const struct mpitrace_chunk *chunk, const void *data)
{
    if (segment_bytes >= MPITRACE_SEGMENT_BYTES && chunk->kind == MPITRACE_CHUNK_CALLS &&
        chunk->bytes) {
        /* In this order, since the reader takes a segment that has a successor for complete. */
        if (close(file) != 0 || (file = create(segment_name(++segment))) < 0)
            return false;
        segment_bytes = 0;
    }
    segment_bytes += sizeof *chunk + chunk->bytes;
    bytes_since_check += sizeof *chunk + chunk->bytes;
    return write_all((struct iovec[]){{(void *)chunk, sizeof *chunk}, {(void *)data, chunk->bytes}},
                     2);
}

static bool disk_has_room(void)
{
    struct statvfs disk;
    if (fstatvfs(folder, &disk) != 0)
        return true;
    uint64_t spare = (uint64_t)disk.f_blocks * disk.f_frsize / 20;
    if (spare > MPITRACE_SPOOL_SPARE_BYTES)
        spare = MPITRACE_SPOOL_SPARE_BYTES;
    return !disk.f_blocks || (uint64_t)disk.f_bavail * disk.f_frsize > spare + BYTES_BETWEEN_CHECKS;
}

static bool reader_keeps_up(void)
{
    return segment < MPITRACE_MAX_SEGMENTS ||
           faccessat(folder, segment_name(segment - MPITRACE_MAX_SEGMENTS), F_OK, 0) != 0;
}

bool spool_has_room(void)
{
    if (bytes_since_check >= BYTES_BETWEEN_CHECKS) {
        bytes_since_check = 0;
        has_room = disk_has_room() && reader_keeps_up();
    }
    return has_room;
}

void spool_publish(void)
{
    /* NFS sends a file's data to the server when any descriptor of it is closed. */
    close(dup(file));
    if (!has_room)
        bytes_since_check = BYTES_BETWEEN_CHECKS;
}

bool spool_is_stopped(void)
{
    struct stat status;
    return faccessat(folder, "stop", F_OK, 0) == 0 || fstat(folder, &status) != 0 ||
           status.st_nlink == 0;
}

void spool_close(void)
{
    char name[NAME_BYTES];
    snprintf(name, sizeof name, "%016" PRIx64 ".done", spool_id);
    close(file);
    close(create(name));
}
