/* SPDX-License-Identifier: Apache-2.0 */
/* A lock that a signal handler may take, since its holder has every signal blocked. */
#ifndef MPITRACE_RECORDER_LOCK_H
#define MPITRACE_RECORDER_LOCK_H

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define SIGNAL_BIT(number) (1ULL << ((number)-1))

struct signal_lock {
    bool is_held;
    uint64_t mask; /* that its holder had */
};

/* These go straight to the kernel, past sanitizers and cancellation points. */
static inline void sleep_briefly(void)
{
    syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = 100000}, NULL);
}

static inline uint64_t set_mask(uint64_t mask)
{
    uint64_t before = 0;
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &mask, &before, sizeof mask);
    return before;
}

static inline void signal_lock(struct signal_lock *lock)
{
    uint64_t mask = set_mask(UINT64_MAX);
    while (__atomic_exchange_n(&lock->is_held, true, __ATOMIC_ACQUIRE))
        sleep_briefly();
    lock->mask = mask;
}

static inline void signal_unlock(struct signal_lock *lock)
{
    uint64_t mask = lock->mask;
    __atomic_store_n(&lock->is_held, false, __ATOMIC_RELEASE);
    set_mask(mask);
}

#endif
