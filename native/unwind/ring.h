/* Perf events on one thread. The mapping keeps an event alive, so a ring holds no descriptor. */
#ifndef MPITRACE_RING_H
#define MPITRACE_RING_H

#include "machine.h"

#include <linux/perf_event.h>

/* A record, with its registers, must stay below 64 KB. */
enum { RING_MAX_STACK_BYTES = 60 * 1024 };

/* `page` is NULL while it is closed. */
struct ring {
    struct perf_event_mmap_page *page;
    size_t data_bytes;
    int64_t sampled_at; /* of the sample that was last taken from it */
};

/* Samples after each `period` nanoseconds of CPU time, in the kernel too where that is allowed.
 * It has room for `samples` of them, or for fewer if locked memory is short; for 1, it takes
 * just one. That is 68 KB of locked memory for most threads, and no descriptor. */
bool ring_open_clock(struct ring *ring, pid_t tid, int64_t period, size_t stack_bytes,
                     size_t samples);

/* The same, but each sample rings the bell. That costs the thread another interrupt. */
bool ring_open_prompt_clock(struct ring *ring, pid_t tid, int64_t period, size_t stack_bytes,
                            size_t samples);

/* Like a clock, but after each `period` page faults. */
bool ring_open_faults(struct ring *ring, pid_t tid, int64_t period, size_t stack_bytes,
                      size_t samples, bool is_prompt);

/* A descriptor that polls as readable once it has rung, and the way to silence it. */
int ring_bell(void);
void ring_silence_bell(void);

/* Takes the next sample, valid until the next call on any ring. */
bool ring_next(struct ring *ring, struct capture *capture);

/* Keeps the registers with which the thread last left the CPU. It takes privilege. */
bool ring_open_switches(struct ring *ring, pid_t tid);

/* Changes whenever the thread is switched in or out; 0 until it first is. */
uint64_t ring_position(const struct ring *ring);

/* False if the thread was on a CPU at `position`. The result holds only if the position is still
 * the same afterwards. */
bool ring_switched_out(const struct ring *ring, uint64_t position, struct registers *registers,
                       int64_t *since);

void ring_close(struct ring *ring);

#endif
