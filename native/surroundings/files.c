/* SPDX-License-Identifier: Apache-2.0 */
/* Which files a rank reads or writes, by their offsets. It asks nothing of a file's server. */
#include "watch.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MOST_DESCRIPTORS 1024
/* 16 KB a second. */
#define NS_A_BYTE_WHEN_BUSY 60000
/* A log moves by less. */
#define TELLING_BYTES 65536

static bool is_data_file(const char *path)
{
    static const char *const others[] = {"/dev/", "/proc/", "/sys/", "/memfd:"};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (!strncmp(path, others[i], strlen(others[i])))
            return false;
    return path[0] == '/';
}

static uint64_t hash(const char *text)
{
    uint64_t value = 0;
    for (; *text; text++)
        value = 257 * value + (uint8_t)*text;
    return value;
}

static int64_t distance_moved(const struct watched_rank *rank, struct file_offset now, bool appends)
{
    for (const struct file_offset *was = rank->offsets; was < rank->offsets + rank->offset_count;
         was++)
        if (was->descriptor == now.descriptor && was->path_hash == now.path_hash &&
            was->offset <= now.offset)
            return now.offset - was->offset;
    /* It has been opened or rewound since. */
    return rank->has_offsets && !appends ? now.offset : 0;
}

static void note(struct watched_rank *rank, const struct mpitrace_open_file *seen)
{
    struct mpitrace_open_file *files = rank->record.files;
    struct mpitrace_open_file *least = files;
    for (struct mpitrace_open_file *file = files; file < files + MPITRACE_MAX_OPEN_FILES; file++) {
        if (!strcmp(file->path, seen->path) && file->is_writable == seen->is_writable) {
            if (file->moved_bytes < INT64_MAX / 2)
                file->moved_bytes += seen->moved_bytes;
            return;
        }
        if (!file->path[0] || (least->path[0] && file->moved_bytes < least->moved_bytes))
            least = file;
    }
    if (seen->moved_bytes >= least->moved_bytes)
        *least = *seen;
}

static bool read_descriptor(int root, struct watched_rank *rank, int descriptor,
                            struct file_offset *offset)
{
    char link[64];
    struct mpitrace_open_file file = {0};
    (void)snprintf(link, sizeof link, "proc/%d/fd/%d", rank->pid, descriptor);
    if (readlinkat(root, link, file.path, sizeof file.path - 1) <= 0 || !is_data_file(file.path))
        return false;
    const char *info = read_text(root, "proc/%d/fdinfo/%d", rank->pid, descriptor);
    long flags = strtol(after_key(info, "flags:"), NULL, 8);
    *offset = (struct file_offset){hash(file.path), number(after_key(info, "pos:"), 1), descriptor};
    if (offset->offset < 0 || flags & (O_DIRECTORY | O_PATH))
        return false;
    file.is_writable = (flags & O_ACCMODE) != O_RDONLY;
    file.moved_bytes = distance_moved(rank, *offset, flags & O_APPEND);
    note(rank, &file);
    return true;
}

void read_files(int root, struct watched_rank *rank, int64_t ns, int64_t bytes)
{
    rank->seeks_file = bytes > ns / NS_A_BYTE_WHEN_BUSY;
    if (!rank->seeks_file)
        return;
    struct file_offset offsets[MOST_OFFSETS];
    size_t count = 0;
    DIR *folder = open_folder(root, "proc/%d/fd", rank->pid);
    for (int seen = 0, descriptor; seen < MOST_DESCRIPTORS && count < MOST_OFFSETS &&
                                   (descriptor = next_numbered(folder)) >= 0;
         seen++)
        count += read_descriptor(root, rank, descriptor, &offsets[count]);
    close_folder(folder);
    memcpy(rank->offsets, offsets, count * sizeof *offsets);
    rank->offset_count = count;
    rank->has_offsets = true;
    for (size_t i = 0; i < MPITRACE_MAX_OPEN_FILES; i++)
        if (rank->record.files[i].moved_bytes >= TELLING_BYTES)
            rank->seeks_file = false;
}
