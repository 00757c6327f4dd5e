/* Asks the kernel whether an aligned word can be accessed, with no risk of a fault. The futex call
 * serves because it changes nothing here, and every seccomp filter allows it. Both may set errno.
 */
#ifndef MPITRACE_PROBE_H
#define MPITRACE_PROBE_H

#include <errno.h>
#include <linux/futex.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

static inline bool probe_readable(const void *address)
{
    return syscall(SYS_futex, address, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0L, address, 0) >= 0 ||
           errno == EAGAIN;
}

static inline bool probe_writable(void *address)
{
    uint32_t no_waiters = 0;
    return syscall(SYS_futex, &no_waiters, FUTEX_WAKE_OP_PRIVATE, 0, 0L, address,
                   FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 0)) >= 0;
}

#endif
