/* SPDX-License-Identifier: Apache-2.0 */
/* Where each architecture keeps a call's return address, arguments and result. */
#ifndef MPITRACE_REGISTERS_H
#define MPITRACE_REGISTERS_H

/* A return probe swaps the return address for a trampoline at the start of a page of its own. */
static __always_inline bool is_trampoline(u64 address)
{
    return (address & 0xfff) == 0;
}

#if IS_AARCH64

#define RETURN_POPS 0
#define PROBE_ADDRESS(registers) ((registers)->pc)
#define CALL_RESULT(registers) ((registers)->regs[0])
#define FIRST_ARGUMENT(registers) ((registers)->regs[0])
#define ARGUMENT_REGISTERS 8
/* How far above the stack pointer at entry the other arguments begin. */
#define STACK_ARGUMENTS_AT 0

static __always_inline void copy_argument_registers(u64 *arguments, struct pt_regs *registers)
{
#pragma unroll
    for (u32 position = 0; position < ARGUMENT_REGISTERS; position++)
        arguments[position] = registers->regs[position];
}

static __always_inline u64 return_address_at_entry(u64 stack_pointer, struct pt_regs *registers)
{
    /* Past the first instruction, its upper bits may hold a signature. */
    return registers->regs[30] & ((1ULL << 48) - 1);
}

/* The callee saves the address where it likes, so there is nothing to check. */
static __always_inline bool may_still_return(struct mpitrace_frame *frame)
{
    return true;
}

#else

#define RETURN_POPS 8
#define PROBE_ADDRESS(registers) ((registers)->ip)
#define CALL_RESULT(registers) ((registers)->ax)
#define FIRST_ARGUMENT(registers) ((registers)->di)
#define ARGUMENT_REGISTERS 6
#define STACK_ARGUMENTS_AT 8

static __always_inline void copy_argument_registers(u64 *arguments, struct pt_regs *registers)
{
    arguments[0] = registers->di;
    arguments[1] = registers->si;
    arguments[2] = registers->dx;
    arguments[3] = registers->cx;
    arguments[4] = registers->r8;
    arguments[5] = registers->r9;
}

static __always_inline u64 return_address_at_entry(u64 stack_pointer, struct pt_regs *registers)
{
    return user_word(stack_pointer);
}

/* Whether the stack still holds the call's return address, or a uretprobe's in its place. */
static __always_inline bool may_still_return(struct mpitrace_frame *frame)
{
    u64 word = user_word(frame->stack_pointer);
    if (frame->flags & MPITRACE_PROBE_INNER && frame->return_address)
        return word == frame->return_address;
    return word && is_trampoline(word);
}

/* By its number in an instruction. The verifier allows no variable index, and counts branches. */
static __always_inline u64 register_value(struct pt_regs *r, u64 number)
{
    const u64 values[] = {r->ax, r->cx, r->dx,  r->bx,  r->sp,  r->bp,  r->si,  r->di,
                          r->r8, r->r9, r->r10, r->r11, r->r12, r->r13, r->r14, r->r15};
    u64 value = 0;
#pragma unroll
    for (u64 each = 0; each < 16; each++) {
        s64 is_it = (number ^ each) - 1;
        OPAQUE(is_it);
        value |= values[each] & (is_it >> 63);
    }
    return value;
}

/* Whether a conditional jump would be taken. An odd condition negates the one before it. */
static __always_inline bool holds(struct pt_regs *registers, u32 condition)
{
    u64 flags = registers->flags;
    u64 carry = flags & 1, parity = flags >> 2 & 1, zero = flags >> 6 & 1;
    u64 sign = flags >> 7 & 1, overflow = flags >> 11 & 1, less = sign ^ overflow;
    u64 truths = overflow | carry << 1 | zero << 2 | (carry | zero) << 3 | sign << 4 | parity << 5 |
                 less << 6 | (less | zero) << 7;
    return (truths >> (condition >> 1 & 7) ^ condition) & 1;
}

#endif
#endif
