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

/*
 * The bytes up to the top of the thread's own stack, or 0 if that is far away, as from a fiber.
 * The C library puts a thread's variables just above its stack, except for the main thread's.
 */
static size_t bytes_to_top(uintptr_t address)
{
    uintptr_t to_main = (uintptr_t)main_stack_end + sizeof(void *) - address;
    uintptr_t to_variables = (uintptr_t)&mpitrace_this_thread - address;
    uintptr_t nearer = to_main < to_variables ? to_main : to_variables;
    return nearer <= MPITRACE_MAX_SAMPLED_STACK ? nearer : 0;
}

__attribute__((no_sanitize_address)) static size_t copy_readable(uint64_t *to, uintptr_t from,
                                                                 size_t bytes)
{
    size_t done = 0;
    for (; done < bytes; done += sizeof *to) {
        if ((from + done) % PAGE_BYTES == 0 && !mpitrace_is_readable(from + done))
            break;
        *to++ = *(const volatile uint64_t *)(from + done);
    }
    return done;
}

/* The kernel's copy just stops where a stack ends. Some containers refuse it. */
static size_t copy_stack(void *to, uintptr_t from)
{
    size_t known = bytes_to_top(from);
    size_t wanted = known ? known : MPITRACE_MAX_SAMPLED_STACK;
    long copied = syscall(SYS_process_vm_readv, own_pid, &(struct iovec){to, wanted}, 1UL,
                          &(struct iovec){(void *)from, wanted}, 1UL, 0UL);
    if (copied > 0)
        return (size_t)copied;
    return copy_readable(to, from, known ? known : PAGE_BYTES - from % PAGE_BYTES);
}

void mpitrace_sample_call(void *returning_call)
{
    const struct returning_call *call = returning_call;
    if (!samples)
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
