/* SPDX-License-Identifier: Apache-2.0 */
#include "samples.h"

#include "sites.h"
#include "system.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#define LARGEST_SAMPLE (sizeof(struct mpitrace_sample) + MPITRACE_MAX_SAMPLED_STACK)

extern void *main_stack_end __asm__("__libc_stack_end");

static struct mpitrace_samples *samples;
static pid_t own_pid;

bool mpitrace_wants_paths(void)
{
    const char *setting = secure_getenv("MPITRACE_PATHS");
    return !setting || strcmp(setting, "0") != 0;
}

int mpitrace_samples_create(void)
{
    int file = mpitrace_create_memory("mpitrace-samples", sizeof *samples);
    void *memory = mmap(NULL, sizeof *samples, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (memory != MAP_FAILED) {
        madvise(memory, sizeof *samples, MADV_NOHUGEPAGE);
        madvise(memory, sizeof *samples, MADV_DONTDUMP);
        samples = memory;
        own_pid = getpid();
    }
    return file;
}

bool mpitrace_has_samples(void)
{
    return samples && __atomic_load_n(&samples->used, __ATOMIC_RELAXED);
}

/* The C library puts a thread's variables just above its stack, except for the main thread's. */
static uintptr_t top_of_stack(void)
{
    static THREAD_LOCAL uintptr_t top;
    if (!top)
        top = syscall(SYS_gettid) == own_pid ? (uintptr_t)main_stack_end + sizeof(void *)
                                             : (uintptr_t)&mpitrace_this_thread;
    return top;
}

/* Pages from `readable` up need no check. */
__attribute__((no_sanitize_address)) static size_t copy_readable(uint64_t *to, uintptr_t from,
                                                                 size_t bytes, uintptr_t readable)
{
    size_t done = 0;
    for (; done < bytes; done += sizeof *to) {
        uintptr_t address = from + done;
        if (address % PAGE_BYTES == 0 && address < readable && !mpitrace_is_readable(address))
            break;
        *to++ = *(const volatile uint64_t *)address;
    }
    return done;
}

/*
 * The kernel's copy just stops where a stack ends, as a fiber's does. Some containers refuse it.
 * What has once been read to the top is the thread's own stack, and needs no system call again.
 */
static size_t copy_stack(void *to, uintptr_t from)
{
    static THREAD_LOCAL size_t readable_bytes;
    size_t to_top = top_of_stack() - from;
    if (to_top <= readable_bytes)
        return copy_readable(to, from, to_top, from);
    bool is_near = to_top <= MPITRACE_MAX_SAMPLED_STACK;
    size_t wanted = is_near ? to_top : MPITRACE_MAX_SAMPLED_STACK;
    long copied = syscall(SYS_process_vm_readv, own_pid, &(struct iovec){to, wanted}, 1UL,
                          &(struct iovec){(void *)from, wanted}, 1UL, 0UL);
    size_t bytes = copied > 0
                       ? (size_t)copied
                       : copy_readable(to, from, is_near ? to_top : PAGE_BYTES - from % PAGE_BYTES,
                                       UINTPTR_MAX);
    if (bytes == to_top)
        readable_bytes = bytes;
    return bytes;
}

void mpitrace_sample_call(void *returning_call)
{
    const struct returning_call *call = returning_call;
    if (!samples || call->site->flags & MPITRACE_SITE_PAUSED)
        return;
    unsigned bits = MPITRACE_PERIOD_BITS + samples->slowdown % (MPITRACE_MOST_SLOWDOWN + 1);
    uint64_t before = call->total_ns_before;
    uint64_t ns =
        before ? (((before - 1 + call->ns) >> bits) - ((before - 1) >> bits)) << bits : call->ns;
    /* If the sampler falls behind, the last of the room is for the calls that weigh most. */
    uint64_t room = sizeof samples->bytes / (call->ns >> bits ? 1 : 2) - LARGEST_SAMPLE;
    uint64_t used = __atomic_load_n(&samples->used, __ATOMIC_RELAXED);
    do {
        if (!ns || used % sizeof used || used > room)
            return;
    } while (!__atomic_compare_exchange_n(&samples->used, &used, used | MPITRACE_SAMPLES_BUSY,
                                          false, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED));
    int saved_errno = errno;
    struct mpitrace_sample *sample = (struct mpitrace_sample *)(samples->bytes + used);
    uint64_t address = mpitrace_frame_record(call->stack_pointer);
    uint32_t bytes = copy_stack(sample + 1, address) & ~(sizeof used - 1);
    *sample = (struct mpitrace_sample){ns, address, bytes, call->site->function, call->tid};
    __atomic_store_n(&samples->used, used + sizeof *sample + bytes, __ATOMIC_RELEASE);
    errno = saved_errno;
}
