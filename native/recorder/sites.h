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

/* An entry of the private index of sites. Other threads read only its key and `next`. */
struct site_link {
    uintptr_t return_address;
    const struct mpitrace_thread *thread;
    struct mpitrace_site *site;
    struct site_link *next;
    uint32_t function; /* with the top bit set while it is out of use */
    /* Of a hot poll: its calls that are not yet in the site's time, and what each is charged. */
    uint32_t untimed;
    uint32_t sample_ns;
    const struct link *channel; /* the flight recorder's latest, or NULL */
};

extern struct site_link *mpitrace_site_buckets[1 << SITE_BUCKET_BITS];

/* NULL until the thread's first call. */
extern THREAD_LOCAL struct mpitrace_thread *mpitrace_this_thread;

/* If set, an address in the MPI library, which a call's target need not be. */
extern uintptr_t mpitrace_library_address;

/* If set, runs before the table is created, with no lock held. */
extern void (*mpitrace_at_first_call)(void);

/* In a rank's child, which records nothing and has no table. */
extern bool mpitrace_is_forked;

static inline struct site_link **mpitrace_site_bucket(const struct mpitrace_thread *thread,
                                                      uintptr_t return_address, uint32_t function)
{
    uint32_t key = (uint32_t)(return_address + (uintptr_t)thread) + function;
    return &mpitrace_site_buckets[key * 0x9e3779b1 >> (32 - SITE_BUCKET_BITS)];
}

static inline struct site_link *mpitrace_find_link(const struct mpitrace_thread *thread,
                                                   uintptr_t return_address, uint32_t function)
{
    struct site_link *link =
        __atomic_load_n(mpitrace_site_bucket(thread, return_address, function), __ATOMIC_ACQUIRE);
    while (link && __builtin_expect(link->return_address != return_address ||
                                        link->thread != thread || link->function != function,
                                    0))
        link = link->next;
    return link;
}

static inline struct mpitrace_site *mpitrace_find_site(const struct mpitrace_thread *thread,
                                                       uintptr_t return_address, uint32_t function)
{
    const struct site_link *link = mpitrace_find_link(thread, return_address, function);
    return link ? link->site : NULL;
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
    struct site_link *link; /* the answer; NULL if the call cannot be recorded */
};

/* Finds or adds this thread's site for a struct site_request. Keeps errno. */
void mpitrace_add_site(void *argument);

/*
 * Changes between the sites of the resumed and of the paused time, by hiding one set from look-ups.
 * A call in flight keeps its site. Needs the recorder's mutex.
 */
void mpitrace_switch_sites(void);

/* Saves the table in the profile folder, if there is one. Keeps errno. */
void mpitrace_save_now(void *unused);

#pragma GCC visibility pop
#endif
