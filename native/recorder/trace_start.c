/* SPDX-License-Identifier: Apache-2.0 */
/* Makes the ring, and starts its writer in a way that the job cannot notice. */
#include "shm.h"
#include "system.h"
#include "trace.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define STACK_BYTES ((size_t)64 * 1024)
#define LONGEST_EXIT_WAIT_MS 1000
#define NOT_TRACED "This rank will be missing from the trace."

static char folder[PATH_MAX];
static pid_t rank_pid;

struct launch {
    char *const *arguments;
    int files[2];
    char *stack;
    int exec_errno;
};

static int become_writer(void *argument)
{
    struct launch *launch = argument;
    for (int i = 0; i < 2; i++)
        syscall(SYS_fcntl, launch->files[i], F_SETFD, 0);
    /* A launcher ends a rank by its process group, and the writer has to tell of that. */
    syscall(SYS_setsid);
    syscall(SYS_execve, launch->arguments[0], launch->arguments, (char *[]){NULL});
    launch->exec_errno = errno;
    return 1;
}

/* Exits with errno. The writer is left an orphan, which no wait() of the job's can meet. */
static int start_orphan(void *argument)
{
    const struct launch *launch = argument;
    pid_t writer = clone(become_writer, launch->stack + STACK_BYTES,
                         CLONE_VM | CLONE_VFORK | SIGCHLD, argument);
    return writer < 0 ? errno : launch->exec_errno;
}

/* Not fork(), which copies the rank, runs its handlers and would send it SIGCHLD. */
static bool start_writer(const char *program, int ring_file, int table_file)
{
    char numbers[2][16];
    snprintf(numbers[0], sizeof numbers[0], "%d", ring_file);
    snprintf(numbers[1], sizeof numbers[1], "%d", table_file);
    struct launch launch = {
        .arguments = (char *[]){(char *)program, folder, numbers[0], numbers[1], NULL},
        .files = {ring_file, table_file},
        .stack = mmap(NULL, 2 * STACK_BYTES, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0),
    };
    if (launch.stack == MAP_FAILED)
        return false;
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    /* A rank that adopts orphans would get the writer back, and might wait for it for ever. */
    int adopts = 0;
    if (prctl(PR_GET_CHILD_SUBREAPER, &adopts) == 0 && adopts)
        prctl(PR_SET_CHILD_SUBREAPER, 0UL);
    int status = 0;
    pid_t parent =
        clone(start_orphan, launch.stack + 2 * STACK_BYTES, CLONE_VM | CLONE_VFORK, &launch);
    int cause = errno;
    if (parent > 0 && waitpid(parent, &status, __WALL) == parent)
        cause = WEXITSTATUS(status);
    if (adopts)
        prctl(PR_SET_CHILD_SUBREAPER, 1UL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    munmap(launch.stack, 2 * STACK_BYTES);
    errno = cause;
    return parent > 0 && status == 0;
}

/* Shared memory that takes no room in /dev/shm and cannot be left behind, or -1. */
static int create_memory(size_t size)
{
    if (!mpitrace_may_write(size))
        return -1;
    int file = (int)syscall(SYS_memfd_create, "mpitrace-trace", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (file < 0 || (ftruncate(file, (off_t)size) == 0 &&
                     fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) == 0))
        return file;
    close(file);
    return -1;
}

/* A descriptor for the writer. A table that found no room in /dev/shm is moved where it can see. */
static int share_table(struct mpitrace_table *table, size_t size)
{
    if (!(table->flags & MPITRACE_TABLE_PRIVATE)) {
        char path[sizeof SHM_FOLDER + NAME_MAX];
        snprintf(path, sizeof path, SHM_FOLDER "/%s", mpitrace_shm_name());
        return open(path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    }
    int file = create_memory(size);
    if (file < 0 ||
        (write(file, table, sizeof *table) == sizeof *table &&
         mmap(table, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0) != MAP_FAILED))
        return file;
    close(file);
    return -1;
}

/* With all its storage, so that no store can fail. The mapping holds the lock until we end. */
static struct mpitrace_trace_ring *map_ring(int file)
{
    const size_t size = sizeof(struct mpitrace_trace_ring);
    if (flock(file, LOCK_EX | LOCK_NB) != 0 || fallocate(file, 0, 0, (off_t)size) != 0)
        return NULL;
    void *ring = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, file, 0);
    if (ring == MAP_FAILED)
        return NULL;
    madvise(ring, size, MADV_DONTDUMP);
    return ring;
}

static void drop_ring(void)
{
    struct mpitrace_trace_ring *ring = mpitrace_trace_ring;
    mpitrace_trace_ring = NULL;
    if (ring)
        munmap(ring, sizeof *ring);
}

void mpitrace_trace_start(struct mpitrace_table *table, size_t table_size)
{
    static char program[PATH_MAX];
    const char *setting = secure_getenv("MPITRACE_TRACE_WRITER");
    const char *colon = setting ? strchr(setting, ':') : NULL;
    if (!colon)
        return;
    snprintf(program, sizeof program, "%.*s", (int)(colon - setting), setting);
    snprintf(folder, sizeof folder, "%s", colon + 1);
    int table_file = share_table(table, table_size);
    int ring_file = table_file < 0 ? -1 : create_memory(sizeof *mpitrace_trace_ring);
    if (ring_file < 0 || !(mpitrace_trace_ring = map_ring(ring_file))) {
        mpitrace_warn("make a buffer for", "the trace", NOT_TRACED);
    } else if (access(program, X_OK) != 0 || !start_writer(program, ring_file, table_file)) {
        mpitrace_warn("run", program, NOT_TRACED);
        drop_ring();
    } else {
        rank_pid = getpid();
        pthread_atfork(NULL, NULL, drop_ring);
    }
    if (ring_file >= 0)
        close(ring_file);
    if (table_file >= 0)
        close(table_file);
}

/* A scheduler may kill the writer as soon as the ranks have gone, so it gets a moment first. */
__attribute__((destructor(101))) static void flush_at_exit(void)
{
    struct mpitrace_trace_ring *ring = mpitrace_trace_ring;
    if (!ring || rank_pid != getpid())
        return;
    __atomic_store_n(&ring->is_exiting, 1, __ATOMIC_RELEASE);
    for (int waited = 0; waited < LONGEST_EXIT_WAIT_MS; waited++) {
        if (__atomic_load_n(&ring->is_flushed, __ATOMIC_ACQUIRE))
            break;
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    }
    if (ring->write_errno) {
        errno = (int)ring->write_errno;
        mpitrace_warn("write to", folder, "The trace lacks calls of this rank.");
    }
}
