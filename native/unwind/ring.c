#include "ring.h"

#include <errno.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { SWITCH_RING_BYTES = 16384, RECORD_OVERHEAD_BYTES = 512 };

/* How both kinds of sample begin. */
struct sample {
    struct perf_event_header header;
    uint64_t time, abi, registers[PERF_REGISTER_COUNT];
};

static struct perf_event_attr software_event(uint64_t event, uint64_t period)
{
    return (struct perf_event_attr){
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof(struct perf_event_attr),
        .config = event,
        .sample_period = period,
        .sample_type = PERF_SAMPLE_TIME | PERF_SAMPLE_REGS_USER,
        .sample_regs_user = PERF_REGISTER_MASK,
        .use_clockid = 1,
        .clockid = CLOCK_MONOTONIC,
        /* Each wake-up would cost the thread an interrupt. */
        .watermark = 1,
        .wakeup_watermark = INT32_MAX,
    };
}

static int open_event(struct perf_event_attr *event, pid_t tid)
{
    return (int)syscall(SYS_perf_event_open, event, tid, -1, -1, 0);
}

static size_t ring_bytes_for(size_t bytes)
{
    size_t rounded = (size_t)getpagesize();
    while (rounded < bytes)
        rounded *= 2;
    return rounded;
}

static bool map(struct ring *ring, int fd, size_t data_bytes, int protection)
{
    void *page = mmap(NULL, getpagesize() + data_bytes, protection, MAP_SHARED, fd, 0);
    *ring = (struct ring){.page = page == MAP_FAILED ? NULL : page, .data_bytes = data_bytes};
    return ring->page != NULL;
}

int ring_bell(void)
{
    static int bell = -1;
    if (bell < 0)
        bell = epoll_create1(0);
    return bell;
}

void ring_silence_bell(void)
{
    struct epoll_event events[64];
    epoll_wait(ring_bell(), events, sizeof events / sizeof *events, 0);
}

static bool open_stacks(struct ring *ring, pid_t tid, struct perf_event_attr event,
                        size_t stack_bytes, size_t samples, bool is_prompt)
{
    event.sample_type |= PERF_SAMPLE_STACK_USER;
    event.sample_stack_user = (uint32_t)stack_bytes;
    event.disabled = 1;
    if (is_prompt)
        event.wakeup_watermark = 1;
    int fd = open_event(&event, tid);
    if (fd < 0 && (errno == EACCES || errno == EPERM)) {
        event.exclude_kernel = event.exclude_hv = 1;
        fd = open_event(&event, tid);
    }
    if (fd < 0)
        return false;
    size_t record = stack_bytes + RECORD_OVERHEAD_BYTES;
    size_t bytes = ring_bytes_for(samples * record);
    while (!map(ring, fd, bytes, PROT_READ | PROT_WRITE) && bytes / 2 >= record)
        bytes /= 2;
    /* The mapping keeps the event in the set too. */
    if (ring->page && is_prompt)
        epoll_ctl(ring_bell(), EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN | EPOLLET, {0}});
    if (ring->page)
        ioctl(fd, samples == 1 ? PERF_EVENT_IOC_REFRESH : PERF_EVENT_IOC_ENABLE, samples == 1);
    close(fd);
    return ring->page != NULL;
}

bool ring_open_clock(struct ring *ring, pid_t tid, int64_t period, size_t stack_bytes,
                     size_t samples)
{
    return open_stacks(ring, tid, software_event(PERF_COUNT_SW_CPU_CLOCK, (uint64_t)period),
                       stack_bytes, samples, false);
}

bool ring_open_prompt_clock(struct ring *ring, pid_t tid, int64_t period, size_t stack_bytes,
                            size_t samples)
{
    return open_stacks(ring, tid, software_event(PERF_COUNT_SW_CPU_CLOCK, (uint64_t)period),
                       stack_bytes, samples, true);
}

bool ring_open_faults(struct ring *ring, pid_t tid, int64_t period, size_t stack_bytes,
                      size_t samples, bool is_prompt)
{
    return open_stacks(ring, tid, software_event(PERF_COUNT_SW_PAGE_FAULTS, (uint64_t)period),
                       stack_bytes, samples, is_prompt);
}

bool ring_open_switches(struct ring *ring, pid_t tid)
{
    struct perf_event_attr event = software_event(PERF_COUNT_SW_CONTEXT_SWITCHES, 1);
    event.context_switch = 1;
    /* Backwards into a read-only ring: the newest record is at the head, and it never fills. */
    event.write_backward = 1;
    int fd = open_event(&event, tid);
    if (fd < 0)
        return false;
    map(ring, fd, ring_bytes_for(SWITCH_RING_BYTES), PROT_READ);
    close(fd);
    return ring->page != NULL;
}

void ring_close(struct ring *ring)
{
    if (ring->page)
        munmap(ring->page, getpagesize() + ring->data_bytes);
    ring->page = NULL;
}

uint64_t ring_position(const struct ring *ring)
{
    return __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE);
}

static void copy_out(const struct ring *ring, uint64_t position, void *to, size_t bytes)
{
    const unsigned char *data = (const unsigned char *)ring->page + ring->page->data_offset;
    size_t start = position & (ring->data_bytes - 1);
    size_t first = bytes < ring->data_bytes - start ? bytes : ring->data_bytes - start;
    memcpy(to, data + start, first);
    memcpy((unsigned char *)to + first, data, bytes - first);
}

static bool read_sample(const struct ring *ring, uint64_t position, struct sample *sample)
{
    copy_out(ring, position, sample, sizeof *sample);
    return sample->header.type == PERF_RECORD_SAMPLE && sample->abi == PERF_SAMPLE_REGS_ABI_64;
}

bool ring_next(struct ring *ring, struct capture *capture)
{
    static unsigned char stack[RING_MAX_STACK_BYTES];
    bool found = false;
    uint64_t head = ring_position(ring);
    uint64_t tail = ring->page->data_tail;
    while (!found && tail != head) {
        struct sample sample;
        found = read_sample(ring, tail, &sample);
        if (found) {
            /* The stack is the space for it, its bytes, and how many of them are valid. */
            uint64_t valid;
            copy_out(ring, tail + sample.header.size - sizeof valid, &valid, sizeof valid);
            *capture =
                (struct capture){.stack = stack, .stack_bytes = valid <= sizeof stack ? valid : 0};
            /* The copy ends at an untouched page, so a large, unused frame can hide the caller. */
            copy_out(ring, tail + sizeof sample + sizeof valid, stack, capture->stack_bytes);
            registers_from_perf(&capture->registers, sample.registers);
            ring->sampled_at = (int64_t)sample.time;
        }
        tail += sample.header.size;
    }
    __atomic_store_n(&ring->page->data_tail, tail, __ATOMIC_RELEASE);
    return found;
}

bool ring_switched_out(const struct ring *ring, uint64_t position, struct registers *registers,
                       int64_t *since)
{
    struct perf_event_header newest;
    struct sample sample;
    copy_out(ring, position, &newest, sizeof newest);
    if (newest.type != PERF_RECORD_SWITCH || !(newest.misc & PERF_RECORD_MISC_SWITCH_OUT) ||
        !read_sample(ring, position + newest.size, &sample))
        return false;
    registers_from_perf(registers, sample.registers);
    *since = (int64_t)sample.time;
    return true;
}
