/* SPDX-License-Identifier: Apache-2.0 */
/* glibc exports these only since 2.33. On x86-64 and AArch64, its `struct stat` is the kernel's. */
#include <linux/fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

struct stat;

int fstatat(int folder, const char *path, struct stat *status, int flags)
{
    return (int)syscall(SYS_newfstatat, folder, path, status, flags);
}

int stat(const char *path, struct stat *status)
{
    return fstatat(AT_FDCWD, path, status, 0);
}

int lstat(const char *path, struct stat *status)
{
    return fstatat(AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW);
}

int fstat(int fd, struct stat *status)
{
    return (int)syscall(SYS_fstat, fd, status);
}

/* The names that elfutils' static libraries use. */
extern __typeof__(stat) stat64 __attribute__((alias("stat")));
extern __typeof__(fstat) fstat64 __attribute__((alias("fstat")));
