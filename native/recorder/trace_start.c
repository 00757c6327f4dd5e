/* SPDX-License-Identifier: Apache-2.0 */
/* Makes the ring, and starts its writer in a way that the job cannot notice. */
#include "detach.h"
#include "system.h"
#include "trace.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define LONGEST_EXIT_WAIT_MS 1000
#define NOT_TRACED "This rank will be missing from the trace."

static char folder[PATH_MAX];
static pid_t rank_pid;

static bool start_writer(char *program, int ring_file, int table_file)
{
    char numbers[2][16];
    snprintf(numbers[0], sizeof numbers[0], "%d", ring_file);
    snprintf(numbers[1], sizeof numbers[1], "%d", table_file);
    return mpitrace_start_detached((char *[]){program, folder, numbers[0], numbers[1], NULL},
                                   (char *[]){NULL}, (int[]){ring_file, table_file, -1});
}

/*
 * Maps the ring with all its pages allocated, so that no store can fail. The mapping holds the
 * file's lock until the rank ends.
 */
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

void mpitrace_trace_start(int table_file)
{
    static char program[PATH_MAX];
    const char *setting = secure_getenv("MPITRACE_TRACE_WRITER");
    const char *colon = setting ? strchr(setting, ':') : NULL;
    if (!colon)
        return;
    snprintf(program, sizeof program, "%.*s", (int)(colon - setting), setting);
    snprintf(folder, sizeof folder, "%s", colon + 1);
    int ring_file =
        table_file < 0 ? -1 : mpitrace_create_memory("mpitrace-trace", sizeof *mpitrace_trace_ring);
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
