/* SPDX-License-Identifier: Apache-2.0 */
#include "outcome.h"

#include "helper.h"
#include "memory.h"
#include "sections.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434
#endif

/* From linux/pidfd.h of Linux 6.15. */
#define PIDFD_GET_INFO_REQUEST 0xC040FF0B
#define PIDFD_INFO_EXIT_BIT 8
struct pidfd_exit_info {
    uint64_t mask;
    uint32_t others[13];
    int32_t status;
};

/* Fields of /proc/PID/stat. */
enum { PARENT = 4, TASK_FLAGS = 9, PENDING_SIGNALS = 31, EXIT_CODE = 52 };
enum { EXITING = 0x4, SIGNALED = 0x400 };

enum { THREAD_STACK_BYTES = 256 * 1024, PAUSE_MICROSECONDS = 2000, MOST_PAUSES = 150 };
#define SAMPLE_INTERVAL_NS 400000000
#define SECOND 1000000000

struct watch {
    struct watch *next;
    pid_t pid, parent;
    int process, parent_process; /* pidfds, or -1 */
    void *pages;
    size_t bytes;
    struct mpitrace_outcome *outcome;
    struct memory_group group;
    /* Whether the out-of-memory killer chose it: a flag of an outcome, or 0 if nothing tells. */
    uint32_t kill_flag;
    bool is_judged, is_suspect;
};

/* Guards the list, and all of memory.h. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct watch *watches;

/* False once the process has been reaped. */
static bool read_stat(pid_t pid, uint64_t fields[EXIT_CODE + 1])
{
    char text[1024];
    read_process_file(pid, "stat", text, sizeof text);
    const char *space = strrchr(text, ')');
    memset(fields, 0, (EXIT_CODE + 1) * sizeof *fields);
    for (int i = 3; space && i <= EXIT_CODE && (space = strchr(space + 1, ' ')); i++)
        fields[i] = strtoull(space, NULL, 10);
    return text[0];
}

/* Any fatal signal makes SIGKILL pending in each thread, at the moment that it is sent. */
static bool has_fatal_signal(const uint64_t *fields)
{
    return fields[TASK_FLAGS] & SIGNALED || fields[PENDING_SIGNALS] >> (SIGKILL - 1) & 1;
}

static bool is_dying(pid_t pid)
{
    uint64_t fields[EXIT_CODE + 1];
    return !read_stat(pid, fields) || fields[TASK_FLAGS] & EXITING || has_fatal_signal(fields);
}

/* The wait status of a process that has been reaped, or -1. */
static int reaped_status(int process)
{
    struct pidfd_exit_info info = {.mask = PIDFD_INFO_EXIT_BIT};
    bool is_known =
        ioctl(process, PIDFD_GET_INFO_REQUEST, &info) == 0 && info.mask & PIDFD_INFO_EXIT_BIT;
    return is_known ? info.status : -1;
}

/* The wait status, or -1. A zero in /proc may also mean that we were not allowed to see it. */
static int read_status(const struct watch *watch)
{
    uint64_t fields[EXIT_CODE + 1];
    for (int i = 0; i < MOST_PAUSES / 2 && read_stat(watch->pid, fields); i++) {
        if (fields[EXIT_CODE])
            return (int)fields[EXIT_CODE];
        usleep(PAUSE_MICROSECONDS);
    }
    return reaped_status(watch->process);
}

static bool is_sigkill(int status)
{
    return WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
}

/* Unlike read_status, it does not wait. */
static bool may_have_sigkill(const struct watch *watch)
{
    uint64_t fields[EXIT_CODE + 1];
    if (read_stat(watch->pid, fields))
        return fields[EXIT_CODE] ? is_sigkill((int)fields[EXIT_CODE]) : has_fatal_signal(fields);
    int status = reaped_status(watch->process);
    return status < 0 || is_sigkill(status);
}

/* A launcher that has lost a rank exits. One that is killed shows that the whole job was. */
static bool was_parent_killed(const struct watch *watch)
{
    uint64_t fields[EXIT_CODE + 1];
    if (read_stat(watch->parent, fields))
        return has_fatal_signal(fields);
    int status = reaped_status(watch->parent_process);
    return status >= 0 && WIFSIGNALED(status);
}

/* Asks only the first and the last to have started, since there may be hundreds. */
static uint32_t company_of(const struct watch *watch)
{
    pid_t ends[2] = {0};
    pthread_mutex_lock(&mutex);
    for (const struct watch *other = watches; other; other = other->next)
        if (other != watch)
            ends[ends[0] != 0] = other->pid;
    pthread_mutex_unlock(&mutex);
    if (!ends[0])
        return 0;
    return is_dying(ends[0]) && (!ends[1] || is_dying(ends[1])) ? MPITRACE_OUTCOME_WITH_OTHERS
                                                                : MPITRACE_OUTCOME_ALONE;
}

/* The killer takes the largest process, but the sizes are a moment old. */
static bool stands_out(const struct watch *watch)
{
    for (const struct watch *other = watches; other; other = other->next)
        if (other != watch && other->is_suspect &&
            watch->outcome->resident_bytes <= 2 * other->outcome->resident_bytes)
            return false;
    return true;
}

/*
 * Call it with the mutex held. A node that is out of memory may hold us up until the launcher has
 * killed the other ranks too, so all that have died by now are judged together.
 */
static void judge_kill(struct watch *dead)
{
    int64_t kills = memory_unclaimed_kills(&dead->group);
    if (kills <= 0) {
        dead->kill_flag = kills ? 0 : MPITRACE_OUTCOME_NOT_OUT_OF_MEMORY;
        return;
    }
    int64_t suspects = 0;
    for (struct watch *watch = watches; watch; watch = watch->next) {
        watch->is_suspect = watch == dead || (!watch->is_judged && may_have_sigkill(watch));
        suspects += watch->is_suspect;
    }
    for (struct watch *watch = watches; watch; watch = watch->next) {
        watch->is_judged |= watch->is_suspect;
        if (watch->is_suspect && (suspects <= kills || stands_out(watch))) {
            watch->kill_flag = MPITRACE_OUTCOME_OUT_OF_MEMORY;
            memory_claim_kill();
        }
    }
}

static void note_end(struct watch *watch)
{
    struct mpitrace_outcome *outcome = watch->outcome;
    uint64_t now = read_clock(CLOCK_REALTIME);
    uint32_t flags = company_of(watch);
    /* The thread that held the mutex may have ended alone, or called exec. */
    if (!is_dying(watch->pid)) {
        outcome->flags = 0;
        return;
    }
    int status = read_status(watch);
    bool may_be_sigkill = status < 0 || is_sigkill(status);
    pthread_mutex_lock(&mutex);
    if (may_be_sigkill && !watch->is_judged)
        judge_kill(watch);
    watch->is_judged = true;
    flags |= may_be_sigkill ? watch->kill_flag : 0;
    pthread_mutex_unlock(&mutex);
    if (may_be_sigkill && !outcome->stop_unix_ns && was_parent_killed(watch))
        outcome->stop_unix_ns = now;
    outcome->wait_status = status < 0 ? 0 : (uint32_t)status;
    outcome->flags |= flags | (status < 0 ? 0 : MPITRACE_OUTCOME_HAS_STATUS);
    __atomic_store_n(&outcome->ended_unix_ns, now, __ATOMIC_RELEASE);
}

/* Call it with the mutex held. */
static void forget(struct watch *watch)
{
    struct watch **link = &watches;
    while (*link != watch)
        link = &(*link)->next;
    *link = watch->next;
    munmap(watch->pages, watch->bytes);
    close(watch->process);
    close(watch->parent_process);
    memory_group_deinit(&watch->group);
    free(watch);
}

static void sample_memory(const struct watch *watch)
{
    uint64_t bytes = memory_resident_bytes(watch->pid);
    if (bytes)
        watch->outcome->resident_bytes = bytes;
    pthread_mutex_lock(&mutex);
    memory_forget_old_kills();
    pthread_mutex_unlock(&mutex);
}

static void *await_death(void *argument)
{
    struct watch *watch = argument;
    pthread_mutex_t *held_by_rank = (pthread_mutex_t *)watch->outcome->mutex;
    int error = ETIMEDOUT;
    while (error == ETIMEDOUT) {
        sample_memory(watch);
        uint64_t due = read_clock(CLOCK_REALTIME) + SAMPLE_INTERVAL_NS;
        error = pthread_mutex_timedlock(
            held_by_rank, &(struct timespec){(time_t)(due / SECOND), (long)(due % SECOND)});
    }
    if (error == EOWNERDEAD)
        note_end(watch);
    if (error == EOWNERDEAD || !error)
        pthread_mutex_unlock(held_by_rank);
    pthread_mutex_lock(&mutex);
    forget(watch);
    pthread_mutex_unlock(&mutex);
    return NULL;
}

static bool start_thread(struct watch *watch)
{
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, THREAD_STACK_BYTES);
    int error = pthread_create(&thread, &attributes, await_death, watch);
    pthread_attr_destroy(&attributes);
    return !error;
}

void outcome_watch(int table, pid_t pid)
{
    struct table_head head;
    struct mpitrace_outcome copy;
    if (!read_head(table, &head))
        return;
    struct mpitrace_section section = find_section(&head, MPITRACE_SECTION_OUTCOME);
    if (!section.count || section.element_size < sizeof copy ||
        !read_elements(table, section, 0, 1, &copy, sizeof copy))
        return;
    size_t skipped = section.offset % (size_t)sysconf(_SC_PAGESIZE);
    size_t bytes = skipped + sizeof copy;
    char *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, table,
                       (off_t)(section.offset - skipped));
    struct watch *watch = pages == MAP_FAILED ? NULL : malloc(sizeof *watch);
    if (!watch)
        return;
    uint64_t fields[EXIT_CODE + 1];
    read_stat(pid, fields);
    *watch = (struct watch){.pid = pid,
                            .parent = (pid_t)fields[PARENT],
                            .process = (int)syscall(SYS_pidfd_open, pid, 0),
                            .parent_process = (int)syscall(SYS_pidfd_open, fields[PARENT], 0),
                            .pages = pages,
                            .bytes = bytes,
                            .outcome = (struct mpitrace_outcome *)(pages + skipped)};
    memory_group_init(&watch->group, pid);
    pthread_mutex_lock(&mutex);
    watch->next = watches;
    watches = watch;
    watch->outcome->flags = MPITRACE_OUTCOME_WATCHED;
    if (!start_thread(watch)) {
        watch->outcome->flags = 0;
        forget(watch);
    }
    pthread_mutex_unlock(&mutex);
}

void outcome_note_stop(void)
{
    pthread_mutex_lock(&mutex);
    for (const struct watch *watch = watches; watch; watch = watch->next)
        if (!watch->outcome->stop_unix_ns)
            watch->outcome->stop_unix_ns = read_clock(CLOCK_REALTIME);
    pthread_mutex_unlock(&mutex);
}

void outcome_await(pid_t pid)
{
    for (int i = 0; i < MOST_PAUSES; i++, usleep(PAUSE_MICROSECONDS)) {
        bool is_watched = false;
        pthread_mutex_lock(&mutex);
        for (const struct watch *watch = watches; watch; watch = watch->next)
            is_watched |= watch->pid == pid;
        pthread_mutex_unlock(&mutex);
        if (!is_watched)
            return;
    }
}

void outcome_deinit(void)
{
    pthread_mutex_lock(&mutex);
    for (const struct watch *watch = watches; watch; watch = watch->next)
        __atomic_fetch_and(&watch->outcome->flags, ~MPITRACE_OUTCOME_WATCHED, __ATOMIC_RELEASE);
    pthread_mutex_unlock(&mutex);
}
