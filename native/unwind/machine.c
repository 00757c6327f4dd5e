#include "machine.h"

#include <elf.h>
#include <errno.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>

#define MAX_STACK_BYTES (64ULL << 30)

static bool live_read(struct live_stack *live, uint64_t address, uint64_t *value)
{
    /* A frame's saved registers lie close together, and are read in no order. */
    enum { MAX_READS = 128, BYTES_BELOW = 128 };
    if (!live->reads || address < live->start ||
        address - live->start + sizeof *value > live->bytes) {
        if (live->reads++ >= MAX_READS)
            return false;
        live->start = address - BYTES_BELOW;
        live->bytes =
            memory_read(live->memory, live->tid, live->start, live->window, sizeof live->window);
        if (live->bytes < BYTES_BELOW + sizeof *value)
            return false;
    }
    memcpy(value, live->window + (address - live->start), sizeof *value);
    live->was_used = true;
    return true;
}

bool capture_read(const struct capture *capture, uint64_t address, uint64_t *value)
{
    uint64_t offset = address - capture->registers.value[STACK_POINTER];
    if (offset >= capture->stack_bytes || capture->stack_bytes - offset < sizeof *value)
        return capture->live && offset < MAX_STACK_BYTES &&
               live_read(capture->live, address, value);
    memcpy(value, capture->stack + offset, sizeof *value);
    return true;
}

void capture_copy_stack(struct capture *capture, pid_t tid, unsigned char *buffer, size_t bytes)
{
    struct iovec here = {buffer, bytes};
    struct iovec there = {(void *)capture->registers.value[STACK_POINTER], bytes};
    ssize_t copied = process_vm_readv(tid, &here, 1, &there, 1, 0);
    capture->stack = buffer;
    capture->stack_bytes = copied > 0 ? (size_t)copied : 0;
}

bool may_be_cut_short(long syscall_number, const uint64_t *arguments)
{
    switch (syscall_number) {
    case SYS_recvfrom:
        return arguments[3] & MSG_WAITALL;
    case SYS_recvmsg:
        return arguments[2] & MSG_WAITALL;
    case SYS_pwritev2:
    case SYS_recvmmsg:
    case SYS_sendfile:
    case SYS_sendmmsg:
    case SYS_sendmsg:
    case SYS_sendto:
    case SYS_splice:
    case SYS_write:
    case SYS_writev:
        return true;
    default:
        return false;
    }
}

static bool read_tracee(pid_t tid, struct user_regs_struct *user)
{
    struct iovec data = {user, sizeof *user};
    return ptrace(PTRACE_GETREGSET, tid, NT_PRSTATUS, &data) == 0 && data.iov_len == sizeof *user;
}

#if defined(__x86_64__)

void registers_from_perf(struct registers *registers, const uint64_t *words)
{
    static const int positions[] = {0, 3, 2, 1, 4, 5, 6, 7, 9, 10, 11, 12, 13, 14, 15, 16};
    *registers = (struct registers){.pc = words[8]};
    for (unsigned i = 0; i < RETURN_ADDRESS; i++)
        register_set(registers, i, words[positions[i]]);
}

bool registers_from_tracee(struct registers *registers, pid_t tid)
{
    struct user_regs_struct u;
    if (!read_tracee(tid, &u))
        return false;
    const uint64_t words[] = {u.rax, u.rbx, u.rcx, u.rdx, u.rsi, u.rdi, u.rbp, u.rsp, u.rip,
                              u.r8,  u.r9,  u.r10, u.r11, u.r12, u.r13, u.r14, u.r15};
    registers_from_perf(registers, words);
    return true;
}

/* The calls that fail with EINTR after a mere stop, having done nothing; see signal(7). */
static bool fails_after_a_stop(uint64_t syscall_number)
{
    enum { IO_URING_ENTER = 426, EPOLL_PWAIT2 = 441 };
    switch (syscall_number) {
    case SYS_epoll_wait:
    case EPOLL_PWAIT2:
    case IO_URING_ENTER:
    case SYS_accept4:
    case SYS_accept:
    case SYS_connect:
    case SYS_epoll_pwait:
    case SYS_io_getevents:
    case SYS_preadv2:
    case SYS_read:
    case SYS_readv:
    case SYS_rt_sigtimedwait:
    case SYS_semop:
    case SYS_semtimedop:
        return true;
    default:
        return may_be_cut_short((long)syscall_number,
                                (const uint64_t[]){0, 0, MSG_WAITALL, MSG_WAITALL});
    }
}

void restart_broken_call(pid_t tid)
{
    enum { ERESTARTNOHAND = 514 };
    struct user_regs_struct user;
    if (read_tracee(tid, &user) && (long)user.rax == -EINTR && fails_after_a_stop(user.orig_rax))
        ptrace(PTRACE_POKEUSER, tid, offsetof(struct user, regs.rax), (long)-ERESTARTNOHAND);
}

uint64_t plain_address(uint64_t address)
{
    return address;
}

enum call_kind decode_call(const unsigned char *end, int64_t *distance)
{
    int32_t displacement;
    memcpy(&displacement, end - 4, sizeof displacement);
    *distance = displacement;
    if (end[-5] == 0xe8)
        return CALL_DIRECT;
    if (end[-6] == 0xff && end[-5] == 0x15)
        return CALL_THROUGH_SLOT;
    for (int length = 2; length <= 7; length++)
        if (end[-length] == 0xff && (end[1 - length] & 0x38) == 0x10)
            return CALL_INDIRECT;
    return NOT_A_CALL;
}

int64_t decode_jump(const unsigned char *code)
{
    int32_t displacement;
    int opcode_bytes = code[0] == 0x0f && (code[1] & 0xf0) == 0x80 ? 2 : code[0] == 0xe9;
    memcpy(&displacement, code + opcode_bytes, sizeof displacement);
    if (opcode_bytes)
        return (int64_t)displacement + opcode_bytes + 4;
    return code[0] == 0xeb ? (int8_t)code[1] + 2 : 0;
}

uint64_t decode_stub(const unsigned char *code, uint64_t address)
{
    size_t at = memcmp(code, "\xf3\x0f\x1e\xfa", 4) ? 0 : 4; /* endbr64 */
    at += code[at] == 0xf2;                                  /* bnd */
    if (code[at] != 0xff || code[at + 1] != 0x25)
        return 0;
    int32_t displacement;
    memcpy(&displacement, code + at + 2, sizeof displacement);
    return address + at + 6 + (uint64_t)(int64_t)displacement;
}

#else

void registers_from_perf(struct registers *registers, const uint64_t *words)
{
    *registers = (struct registers){.pc = words[REGISTER_COUNT]};
    for (unsigned i = 0; i < REGISTER_COUNT; i++)
        register_set(registers, i, words[i]);
}

bool registers_from_tracee(struct registers *registers, pid_t tid)
{
    struct user_regs_struct user;
    uint64_t words[PERF_REGISTER_COUNT];
    if (!read_tracee(tid, &user))
        return false;
    memcpy(words, &user, sizeof words);
    registers_from_perf(registers, words);
    return true;
}

/* The result has overwritten the call's first argument, which ptrace cannot read back, so here the
 * call fails as it would after SIGSTOP and SIGCONT. */
void restart_broken_call(pid_t tid)
{
    (void)tid;
}

uint64_t plain_address(uint64_t address)
{
    return address & ((1ULL << 48) - 1);
}

enum call_kind decode_call(const unsigned char *end, int64_t *distance)
{
    uint32_t instruction;
    memcpy(&instruction, end - 4, sizeof instruction);
    *distance = ((int32_t)(instruction << 6) >> 4) - 4;
    if (instruction >> 26 == 0x25) /* bl */
        return CALL_DIRECT;
    return (instruction & 0xfefff000) == 0xd63f0000 ? CALL_INDIRECT : NOT_A_CALL; /* blr */
}

int64_t decode_jump(const unsigned char *code)
{
    uint32_t instruction;
    memcpy(&instruction, code, sizeof instruction);
    return instruction >> 26 == 0x05 ? (int32_t)(instruction << 6) >> 4 : 0; /* b */
}

uint64_t decode_stub(const unsigned char *code, uint64_t address)
{
    uint32_t words[STUB_BYTES / 4];
    memcpy(words, code, sizeof words);
    unsigned at = words[0] == 0xd503245f; /* bti c */
    uint32_t adrp = words[at];
    uint32_t load = words[at + 1];
    if ((adrp & 0x9f00001f) != 0x90000010 || (load & 0xffc003ff) != 0xf9400211)
        return 0;
    int64_t pages = (int32_t)(((adrp >> 5 & 0x7ffff) << 2 | (adrp >> 29 & 3)) << 11) >> 11;
    return ((address + 4ULL * at) & ~0xfffULL) + (uint64_t)(pages * 4096) +
           8ULL * (load >> 10 & 0xfff);
}

#endif
