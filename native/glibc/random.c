/* SPDX-License-Identifier: Apache-2.0 */
/* With this the recorder also loads under glibc 2.17, which many older images have (CentOS 7). */
#include <sys/syscall.h>
#include <unistd.h>

ssize_t getrandom(void *buffer, size_t size, unsigned flags)
{
    return syscall(SYS_getrandom, buffer, size, flags);
}
