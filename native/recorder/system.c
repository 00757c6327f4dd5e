/* SPDX-License-Identifier: Apache-2.0 */
#include "system.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#define KERNEL_SIGSET_BYTES 8

size_t mpitrace_read_file(const char *path, char *buffer, size_t size)
{
    ssize_t length = 0;
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file >= 0) {
        length = read(file, buffer, size - 1);
        close(file);
    }
    if (length < 0)
        length = 0;
    buffer[length] = '\0';
    return length;
}

/*
 * rt_sigprocmask reads its argument before it rejects an invalid operation, so EFAULT shows an
 * unreadable page. No sandbox forbids this call.
 */
bool mpitrace_is_readable(uintptr_t page)
{
    int saved_errno = errno;
    bool is_readable =
        syscall(SYS_rt_sigprocmask, -1, page, NULL, KERNEL_SIGSET_BYTES) != 0 && errno != EFAULT;
    errno = saved_errno;
    return is_readable;
}

/*
 * Has the kernel write to the page: on a full file system that gives EFAULT, where our own store
 * would raise SIGBUS. Unlike fallocate, it needs no descriptor to be kept open in the job.
 */
bool mpitrace_commit(void *page)
{
    if (syscall(SYS_rt_sigprocmask, SIG_BLOCK, NULL, page, KERNEL_SIGSET_BYTES) != 0) {
        errno = ENOSPC;
        return false;
    }
    memset(page, 0, KERNEL_SIGSET_BYTES);
    return true;
}

bool mpitrace_may_write(size_t file_size)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < file_size) {
        errno = EFBIG;
        return false;
    }
    return true;
}

int mpitrace_create_memory(const char *name, size_t size)
{
    if (!mpitrace_may_write(size))
        return -1;
    int file = (int)syscall(SYS_memfd_create, name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (file < 0 || (ftruncate(file, (off_t)size) == 0 &&
                     fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) == 0))
        return file;
    close(file);
    return -1;
}

void mpitrace_warn(const char *what, const char *path, const char *consequence)
{
    static char line[1024];
    if (line[0])
        return;
    snprintf(line, sizeof line, "mpitrace: cannot %s %.700s: %m. %s\n", what, path, consequence);
    ssize_t written = write(STDERR_FILENO, line, strlen(line));
    (void)written;
}
