/* SPDX-License-Identifier: Apache-2.0 */
/* Keeps an array of requests that crosses pages, or is longer than the log has room for. */
#include "steps.h"

#include <sys/mman.h>

#define MOST_SPILLED ((uint64_t)1 << 20)

/* The handles past the log's. Like a log, each serves one thread after another. */
static uint64_t *spills[MPITRACE_MAX_THREADS];
static THREAD_LOCAL uint64_t **spill;

void mpitrace_use_spill_of(uint64_t thread_index)
{
    spill = &spills[thread_index % MPITRACE_MAX_THREADS];
}

static void map_spill(void *unused)
{
    (void)unused;
    void *memory = mmap(NULL, MOST_SPILLED * sizeof **spill, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory != MAP_FAILED)
        *spill = memory;
}

/*
 * The library stops at the first handle that is not one, so a count that is too high need not make
 * it fault. It does read the first.
 */
static uint64_t readable_count(const void *requests, uint64_t count, size_t width)
{
    uintptr_t start = (uintptr_t)requests;
    for (uintptr_t page = (start | (PAGE_BYTES - 1)) + 1; page < start + count * width;
         page += PAGE_BYTES)
        if (!mpitrace_page_is_readable(page))
            return (page - start) / width;
    return count;
}

bool mpitrace_keep_awaited(struct call *call)
{
    const void *requests = pointer_argument(call, call->hook->plan.places.requests);
    int32_t length = (int32_t)argument(call, call->hook->plan.places.length);
    uint64_t count = call->operation->count = requests && length > 0 ? length : 0;
    bool is_wide = call->hook->plan.is_wide;
    if (count > MPITRACE_MAX_AWAITED && !*spill)
        mpitrace_flight_exclusively(map_spill, NULL);
    uint64_t room = MPITRACE_MAX_AWAITED + (*spill ? MOST_SPILLED : 0);
    count = readable_count(requests, count < room ? count : room, is_wide ? 8 : 4);
    struct mpitrace_log *log = mpitrace_this_log;
    for (uint64_t i = 0; i < count && i < MPITRACE_MAX_AWAITED; i++)
        log->awaited[i] = handle_from(requests, i, is_wide);
    for (uint64_t i = MPITRACE_MAX_AWAITED; i < count; i++)
        (*spill)[i - MPITRACE_MAX_AWAITED] = handle_from(requests, i, is_wide);
    call->operation->other = count ? log->awaited[0] : 0;
    log->awaited_count = count;
    log->awaited_at = call->entered_at;
    return true;
}

uint64_t mpitrace_spilled(uint64_t index)
{
    return *spill ? (*spill)[(index - MPITRACE_MAX_AWAITED) % MOST_SPILLED] : 0;
}
