/* A thread's registers and stack, and all that differs between processors. */
#ifndef MPITRACE_MACHINE_H
#define MPITRACE_MACHINE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/uio.h>
#include <unistd.h>

/* Registers go by their DWARF numbers. A callee saves those in SAVED_REGISTERS. */
#if defined(__x86_64__)
enum { FRAME_POINTER = 6, STACK_POINTER = 7, RETURN_ADDRESS = 16, REGISTER_COUNT = 17 };
enum { SAVED_COUNT = 7, PERF_REGISTER_COUNT = 17 };
#define SAVED_REGISTERS 3, 6, 12, 13, 14, 15, 16
#define PERF_REGISTER_MASK 0xff01ffULL
#elif defined(__aarch64__)
enum { FRAME_POINTER = 29, RETURN_ADDRESS = 30, STACK_POINTER = 31, REGISTER_COUNT = 32 };
enum { SAVED_COUNT = 12, PERF_REGISTER_COUNT = 33 };
#define SAVED_REGISTERS 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30
#define PERF_REGISTER_MASK 0x1ffffffffULL
#else
#error "mpitrace unwinds stacks on x86-64 and AArch64 only"
#endif

struct registers {
    uint64_t pc;
    uint64_t known; /* a bit for each register */
    uint64_t value[REGISTER_COUNT];
};

/* Returns how many bytes it could read. `memory` is 0, or a descriptor of /proc/PID/mem that the
 * process has handed over, which also serves where Yama forbids process_vm_readv. */
static inline size_t memory_read(int memory, pid_t tid, uint64_t address, void *buffer,
                                 size_t bytes)
{
    ssize_t copied = memory ? pread(memory, buffer, bytes, (off_t)address)
                            : process_vm_readv(tid, &(struct iovec){buffer, bytes}, 1,
                                               &(struct iovec){(void *)address, bytes}, 1, 0);
    return copied > 0 ? (size_t)copied : 0;
}

/* A thread's stack as it is now, for what lies beyond a copy. Set `tid`, and `reads` to 0. */
struct live_stack {
    pid_t tid;
    int memory; /* for memory_read */
    unsigned reads;
    bool was_used; /* by a read since it was last cleared */
    uint64_t start;
    size_t bytes;
    unsigned char window[4096];
};

/* A thread at one moment. `stack` is a borrowed copy of its memory from the stack pointer up. */
struct capture {
    struct registers registers;
    const unsigned char *stack;
    size_t stack_bytes;
    struct live_stack *live; /* or NULL */
    bool has_run_on;         /* for so long that `live` may show a later call */
    bool is_in_mpi_now;      /* false where that is not known */
};

static inline bool register_is_known(const struct registers *registers, uint64_t number)
{
    return number < REGISTER_COUNT && (registers->known >> number & 1);
}

static inline void register_set(struct registers *registers, unsigned number, uint64_t value)
{
    registers->value[number] = value;
    registers->known |= 1ULL << number;
}

/* False for an address outside the copy, unless the live stack has it. */
bool capture_read(const struct capture *capture, uint64_t address, uint64_t *value);

/* Copies as much of the stack as exists and fits, from a thread that is not running. */
void capture_copy_stack(struct capture *capture, pid_t tid, unsigned char *buffer, size_t bytes);

void registers_from_perf(struct registers *registers, const uint64_t *words);

/* Both need the thread in a ptrace stop. The second makes a system call that the stop broke off
 * with EINTR start again, unless a signal handler is about to run. */
bool registers_from_tracee(struct registers *registers, pid_t tid);
void restart_broken_call(pid_t tid);

/* Whether a stop can make this system call return with only a part of its data moved. */
bool may_be_cut_short(long syscall_number, const uint64_t *arguments);

/* A return address without its pointer authentication bits. */
uint64_t plain_address(uint64_t address);

enum call_kind { NOT_A_CALL, CALL_DIRECT, CALL_THROUGH_SLOT, CALL_INDIRECT };
enum { CALL_BYTES = 8, JUMP_BYTES = 6, STUB_BYTES = 16 };

/* Decodes the call that ends at `end`, with CALL_BYTES readable before it. `*distance` is from
 * `end` to the target or the slot. */
enum call_kind decode_call(const unsigned char *end, int64_t *distance);

/* The distance from `code` to the target of a direct jump there, or 0. JUMP_BYTES are readable. */
int64_t decode_jump(const unsigned char *code);

/* The slot that a PLT stub at `address` jumps through, or 0. STUB_BYTES are readable. */
uint64_t decode_stub(const unsigned char *code, uint64_t address);

#endif
