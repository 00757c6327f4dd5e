#include "mapped_file.h"

#include "owner.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/magic.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    PROC_PATH_BYTES = 96,
    LONGEST_COPY_NAME = 249,
    MAX_COPY_BYTES = 512 << 20,
    MAX_KEPT = 256,
    MAX_KEPT_BYTES = 1 << 30,
};

struct copying {
    int from, to;
    uint64_t bytes;
    struct copy_result result;
};

static int if_inode(int fd, uint64_t inode)
{
    struct stat file;
    if (fd < 0)
        return -1;
    bool is_known = fstat(fd, &file) == 0;
    if (is_known && file.st_ino == inode)
        return fd;
    int cause = is_known ? ENOENT : errno;
    close(fd);
    errno = cause;
    return -1;
}

/* A mapping's path has no links in it, unless its owner has put one there since. */
static int open_without_links(const char *root, const char *path)
{
    char names[PATH_MAX];
    char *rest = NULL;
    (void)snprintf(names, sizeof names, "%s", path);
    int fd = open(root, O_PATH);
    for (char *name = strtok_r(names, "/", &rest); name && fd >= 0;
         name = strtok_r(NULL, "/", &rest)) {
        int inner = openat(fd, name, O_PATH | O_NOFOLLOW);
        close(fd);
        fd = inner;
    }
    return fd;
}

/* With O_PATH. */
static int open_handle(pid_t pid, const struct mapping *mapping)
{
    char path[PROC_PATH_BYTES];
    (void)snprintf(path, sizeof path, "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, pid,
                   mapping->start, mapping->end);
    int fd = open(path, O_PATH);
    if (fd >= 0)
        return fd;
    (void)snprintf(path, sizeof path, "/proc/%d/root", pid);
    fd = if_inode(open_without_links(path, mapping->path), mapping->inode);
    if (fd >= 0)
        return fd;
    int cause = errno;
    (void)snprintf(path, sizeof path, "/proc/%d/exe", pid);
    fd = if_inode(open(path, O_PATH), mapping->inode);
    errno = cause;
    return fd;
}

static void copy_range(struct copying *copying, uint64_t offset, uint64_t size)
{
    static uint64_t words[1 << 14];
    while (size && !copying->result.error) {
        ssize_t count =
            pread(copying->from, words, size < sizeof words ? size : sizeof words, (off_t)offset);
        if (count == 0)
            return;
        if (count < 0 || pwrite(copying->to, words, count, (off_t)offset) != count) {
            copying->result.error = count < 0 ? errno : ENOMEM;
            return;
        }
        for (size_t i = 0; i < count / sizeof *words; i++)
            copying->result.digest = hash_word(copying->result.digest, words[i]);
        offset += count;
        size -= count;
        /* In whole pages, since a file can scatter small sections over many. */
        if ((copying->bytes += count + (uint64_t)getpagesize()) > MAX_COPY_BYTES)
            copying->result.error = EFBIG;
    }
}

static void copy_outline(struct copying *copying)
{
    Elf64_Ehdr header = {0};
    copy_range(copying, 0, sizeof header);
    if (pread(copying->to, &header, sizeof header, 0) < 0 ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return;
    copy_range(copying, header.e_phoff, header.e_phnum * sizeof(Elf64_Phdr));
    copy_range(copying, header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr));
    for (size_t i = 0; i < header.e_shnum; i++) {
        Elf64_Shdr section;
        off_t place = (off_t)(header.e_shoff + i * sizeof section);
        if (pread(copying->to, &section, sizeof section, place) == sizeof section &&
            section.sh_type != SHT_PROGBITS && section.sh_type != SHT_NOBITS)
            copy_range(copying, section.sh_offset, section.sh_size);
    }
}

/* Returns -1 with errno set. It is for a child process, which it changes for good. */
static int open_as_owner(pid_t pid, const struct mapping *mapping, struct stat *file)
{
    char path[PROC_PATH_BYTES];
    (void)snprintf(path, sizeof path, "/proc/%d/ns/user", pid);
    int namespace = open(path, O_RDONLY);
    if (!become_owner(pid))
        return -1;
    /* The user must not be able to trace a process that holds root's descriptors. */
    prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
    /* This fails if the namespace is ours already. The mount then asks only for its user. */
    setns(namespace, CLONE_NEWUSER);
    prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
    int handle = open_handle(pid, mapping);
    if (handle < 0 || fstat(handle, file) != 0)
        return -1;
    (void)snprintf(path, sizeof path, "/proc/self/fd/%d", handle);
    errno = EINVAL;
    return S_ISREG(file->st_mode) ? open(path, O_RDONLY | O_NONBLOCK) : -1;
}

static struct copy_result copy_as_owner(pid_t pid, const struct mapping *mapping,
                                        enum extent extent, int copy)
{
    struct stat file;
    struct copying copying = {.from = open_as_owner(pid, mapping, &file), .to = copy};
    if (copying.from < 0 || ftruncate(copy, file.st_size) != 0)
        return (struct copy_result){.error = errno};
    copy_outline(&copying);
    uint64_t digest = hash_word(hash_word(copying.result.digest, file.st_mtime), file.st_size);
    if (extent == WHOLE_FILE)
        copy_range(&copying, 0, file.st_size);
    return (struct copy_result){copying.result.error, digest};
}

struct copy_result mapped_file_copy(pid_t pid, const struct mapping *mapping, enum extent extent,
                                    int copy)
{
    struct copy_result result = {.error = EINTR};
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return (struct copy_result){.error = errno};
    pid_t child = fork();
    if (child == 0) {
        result = copy_as_owner(pid, mapping, extent, copy);
        _exit(write(ends[1], &result, sizeof result) < 0);
    }
    close(ends[1]);
    if (child < 0 || read(ends[0], &result, sizeof result) < 0)
        result.error = errno;
    close(ends[0]);
    if (child > 0)
        waitpid(child, NULL, 0);
    return result;
}

static int new_copy(pid_t pid, const struct mapping *mapping, enum extent extent, uint64_t *digest)
{
    char name[LONGEST_COPY_NAME + 1];
    (void)snprintf(name, sizeof name, "%s", mapping->path);
    int copy = memfd_create(name, MFD_CLOEXEC);
    struct copy_result result = mapped_file_copy(pid, mapping, extent, copy);
    *digest = result.digest;
    if (!result.error)
        return copy;
    close(copy);
    return -1;
}

/* One whole copy serves all the ranks of a user. */
static int shared_copy(pid_t pid, const struct mapping *mapping, uint64_t digest)
{
    static struct kept {
        uint64_t digest;
        uid_t user;
        int fd;
    } kept[MAX_KEPT];
    static size_t count;
    static off_t bytes;

    char path[PROC_PATH_BYTES];
    struct stat process;
    (void)snprintf(path, sizeof path, "/proc/%d", pid);
    if (stat(path, &process) != 0)
        return -1;
    for (size_t i = 0; i < count; i++)
        if (kept[i].user == process.st_uid && kept[i].digest == digest)
            return dup(kept[i].fd);
    bool has_room = count < MAX_KEPT && bytes < MAX_KEPT_BYTES;
    int copy = has_room ? new_copy(pid, mapping, WHOLE_FILE, &digest) : -1;
    if (copy < 0)
        return -1;
    kept[count++] = (struct kept){digest, process.st_uid, copy};
    bytes += lseek(copy, 0, SEEK_END);
    return dup(copy);
}

static bool is_on_users_overlay(pid_t pid, int fd)
{
    char path[PROC_PATH_BYTES];
    struct statfs system;
    struct stat theirs;
    struct stat ours;
    (void)snprintf(path, sizeof path, "/proc/%d/ns/user", pid);
    return stat(path, &theirs) == 0 && stat("/proc/self/ns/user", &ours) == 0 &&
           theirs.st_ino != ours.st_ino && fstatfs(fd, &system) == 0 &&
           system.f_type == OVERLAYFS_SUPER_MAGIC;
}

int mapped_file_find(pid_t pid, const struct mapping *mapping, enum extent extent)
{
    struct stat file;
    int fd = open_handle(pid, mapping);
    bool is_reached = fd >= 0 && fstat(fd, &file) == 0;
    if (is_reached ? !is_on_users_overlay(pid, fd) : errno != EACCES)
        return fd;
    uint64_t digest = 0;
    int copy = new_copy(pid, mapping, OUTLINE, &digest);
    if (copy >= 0 && extent == WHOLE_FILE) {
        close(copy);
        copy = shared_copy(pid, mapping, digest);
    }
    if (copy < 0)
        return fd;
    if (fd >= 0)
        close(fd);
    return copy;
}
