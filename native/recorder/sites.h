/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Gives each thread records of its own, so that counting needs no lock and no atomic operation.
 * A thread that ends hands its records on to the next. The first call creates the table.
 */
#ifndef MPITRACE_RECORDER_SITES_H
#define MPITRACE_RECORDER_SITES_H

#include "mpitrace_table.h"

#include <stdbool.h>
#include <stddef.h>

#pragma GCC visibility push(hidden)

/* Other TLS models call into the dynamic loader, which may allocate. */
#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))

#define SITE_BUCKET_BITS 12

/* An entry of the private index of sites. It never changes once it is in a bucket. */
struct site_link {
    uintptr_t return_address;
    const struct mpitrace_thread *thread;
    struct mpitrace_site *site;
    uint32_t function;
    uint32_t next; /* 0 ends the chain */
};

extern struct site_link mpitrace_site_links[MPITRACE_MAX_SITES + 1];
extern uint32_t mpitrace_site_buckets[1 << SITE_BUCKET_BITS];

/* NULL until the thread's first call. */
extern THREAD_LOCAL struct mpitrace_thread *mpitrace_this_thread;

/* If set, an address in the MPI library, which a call's target need not be. */
extern uintptr_t mpitrace_library_address;

/* If set, runs before the table is created, with no lock held. */
extern void (*mpitrace_at_first_call)(void);

/* In a rank's child, which records nothing and has no table. */
extern bool mpitrace_is_forked;

static inline uint32_t *mpitrace_site_bucket(const struct mpitrace_thread *thread,
                                             uintptr_t return_address, uint32_t function)
{
    uint64_t key = return_address + ((uintptr_t)thread << 8) + ((uint64_t)function << 32);
    return &mpitrace_site_buckets[(key * 0x9e3779b97f4a7c15) >> (64 - SITE_BUCKET_BITS)];
}

static inline struct mpitrace_site *mpitrace_find_site(const struct mpitrace_thread *thread,
                                                       uintptr_t return_address, uint32_t function)
{
    uint32_t *bucket = mpitrace_site_bucket(thread, return_address, function);
    for (uint32_t index = __atomic_load_n(bucket, __ATOMIC_ACQUIRE); index;) {
        const struct site_link *link = &mpitrace_site_links[index];
        if (__builtin_expect(link->return_address == return_address && link->thread == thread &&
                                 link->function == function,
                             1))
            return link->site;
        index = link->next;
    }
    return NULL;
}

/*
 * Runs `work` under the recorder's mutex. Does nothing in a signal handler that has interrupted the
 * mutex's holder.
 */
void mpitrace_exclusively(void (*work)(void *), void *argument);

struct site_request {
    uintptr_t return_address;
    uint32_t function;
    void *target;
    struct mpitrace_site *site; /* the answer; NULL if the call cannot be recorded */
};

/* Finds or adds this thread's site for a struct site_request. Keeps errno. */
void mpitrace_add_site(void *argument);

/* Saves the table in the profile folder, if there is one. Keeps errno. */
void mpitrace_save_now(void *unused);

#pragma GCC visibility pop
#endif
