/* SPDX-License-Identifier: Apache-2.0 */
#include "sites.h"

#include "calls.h"
#include "flight/log.h"
#include "identity.h"
#include "modules.h"
#include "table.h"

#include <errno.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

struct site_link *mpitrace_site_buckets[1 << SITE_BUCKET_BITS];
THREAD_LOCAL struct mpitrace_thread *mpitrace_this_thread;
uintptr_t mpitrace_library_address;
void (*mpitrace_at_first_call)(void);
bool mpitrace_is_forked;

static struct site_link links[MPITRACE_MAX_SITES];
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static THREAD_LOCAL bool holds_mutex;
static pthread_key_t thread_exit;
static bool has_thread_exit;
static bool skips_library_text;
static bool is_full;
static bool is_paused;

void mpitrace_exclusively(void (*work)(void *), void *argument)
{
    if (holds_mutex)
        return;
    int saved_errno = errno;
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    holds_mutex = true;
    pthread_mutex_lock(&mutex);
    work(argument);
    pthread_mutex_unlock(&mutex);
    holds_mutex = false;
    pthread_setcancelstate(cancel_state, NULL);
    errno = saved_errno;
}

static void release_thread(void *record)
{
    struct mpitrace_thread *thread = record;
    if (mpitrace_is_forked)
        return;
    mpitrace_this_thread = NULL;
    thread->depth = 0;
    __atomic_store_n(&thread->tid, 0, __ATOMIC_RELEASE);
}

static void forget_after_fork(void)
{
    mpitrace_is_forked = true;
    mpitrace_this_thread = NULL;
    mpitrace_table_unmap();
}

static bool start_recording(void *mpi_function)
{
    static bool tried;
    if (!tried) {
        tried = true;
        if (!mpitrace_table_create())
            return false;
        mpitrace_describe_invocation();
        pthread_atfork(NULL, NULL, forget_after_fork);
        has_thread_exit = pthread_key_create(&thread_exit, release_thread) == 0;
        /*
         * The library may make calls of its own inside a function that was not chosen, where no
         * call in flight gives them away. So they are recognized by their address.
         */
        skips_library_text = mpitrace_functions_chosen();
        mpitrace_note_module(mpitrace_library_address ? mpitrace_library_address
                                                      : (uintptr_t)mpi_function);
    }
    return mpitrace_table != NULL;
}

static bool claim_thread(void)
{
    struct mpitrace_table_thread *thread = mpitrace_elements(THREADS);
    const struct mpitrace_table_thread *end = thread + mpitrace_count(THREADS);
    while (thread < end && __atomic_load_n(&thread->record.tid, __ATOMIC_ACQUIRE))
        thread++;
    if (thread == end && !mpitrace_append(THREADS, &(struct mpitrace_table_thread){0}))
        return false;
    thread->record.tid = syscall(SYS_gettid);
    mpitrace_claim_log(thread - (struct mpitrace_table_thread *)mpitrace_elements(THREADS));
    mpitrace_this_thread = &thread->record;
    if (has_thread_exit)
        pthread_setspecific(thread_exit, mpitrace_this_thread);
    return true;
}

static bool publish_names(uint32_t last)
{
    while (mpitrace_count(FUNCTIONS) <= last)
        if (!mpitrace_append(FUNCTIONS, &mpitrace_function_names[mpitrace_count(FUNCTIONS)]))
            return false;
    return true;
}

static struct site_link *new_site(uintptr_t return_address, uint32_t function)
{
    const struct mpitrace_thread *thread = mpitrace_this_thread;
    if (!publish_names(function))
        return NULL;
    mpitrace_note_module(return_address);
    struct mpitrace_site blank = {
        .return_address = return_address,
        .function = function,
        .flags =
            (thread->depth ? MPITRACE_SITE_NESTED : 0) | (is_paused ? MPITRACE_SITE_PAUSED : 0),
    };
    struct mpitrace_site *site = mpitrace_append(SITES, &blank);
    if (!site)
        return NULL;
    struct site_link *link = &links[mpitrace_count(SITES) - 1];
    struct site_link **bucket = mpitrace_site_bucket(thread, return_address, function);
    *link = (struct site_link){return_address, thread, site, *bucket, function, 0, 0, NULL};
    __atomic_store_n(bucket, link, __ATOMIC_RELEASE);
    return link;
}

static bool has_room_for_places(void)
{
    return mpitrace_count(SITES) < MPITRACE_MAX_PLACED_SITES;
}

static struct site_link *known_site(const struct site_request *request)
{
    const struct mpitrace_thread *thread = mpitrace_this_thread;
    if (!thread || !mpitrace_table)
        return NULL;
    struct site_link *link = mpitrace_find_link(thread, request->return_address, request->function);
    return link || has_room_for_places() ? link : mpitrace_find_link(thread, 0, request->function);
}

static void answer(void *argument)
{
    struct site_request *request = argument;
    if (!start_recording(request->target)) {
        is_full = true;
        return;
    }
    if (!mpitrace_this_thread && !claim_thread())
        return;
    request->link = known_site(request);
    if (!request->link)
        request->link =
            new_site(has_room_for_places() ? request->return_address : 0, request->function);
    if (!request->link)
        is_full = true;
}

void mpitrace_add_site(void *argument)
{
    struct site_request *request = argument;
    uintptr_t library_offset = request->return_address - mpitrace_library_text.start;
    if (mpitrace_is_forked || (skips_library_text && library_offset < mpitrace_library_text.size))
        return;
    if (!mpitrace_table && !is_full && mpitrace_at_first_call)
        mpitrace_at_first_call();
    request->link = known_site(request);
    if (!request->link && !is_full)
        mpitrace_exclusively(answer, request);
    if (!request->link && mpitrace_table)
        __atomic_fetch_add(&mpitrace_table->dropped_calls, 1, __ATOMIC_RELAXED);
}

void mpitrace_switch_sites(void)
{
    is_paused = !is_paused;
    uint64_t count = mpitrace_count(SITES);
    for (uint64_t i = 0; i < count && i < MPITRACE_MAX_SITES; i++)
        __atomic_store_n(&links[i].function, links[i].function ^ 1U << 31, __ATOMIC_RELAXED);
}

static void save(void *is_exiting)
{
    mpitrace_table_save();
    if (is_exiting)
        mpitrace_table_retire();
}

void mpitrace_save_now(void *unused)
{
    (void)unused;
    if (mpitrace_table)
        mpitrace_exclusively(save, NULL);
}

/* The table stays mapped, since other threads and later destructors may still call MPI. */
__attribute__((destructor(101))) static void save_at_exit(void)
{
    if (mpitrace_table && mpitrace_table->pid == (uint64_t)getpid())
        mpitrace_exclusively(save, mpitrace_table);
}
