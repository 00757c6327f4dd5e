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
static __always_inline bool may_still_return(u64 stack_pointer_at_entry)
{
    return true;
}

#else

#define RETURN_POPS 8
#define PROBE_ADDRESS(registers) ((registers)->ip)
#define CALL_RESULT(registers) ((registers)->ax)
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

static __always_inline bool may_still_return(u64 stack_pointer_at_entry)
{
    u64 word = user_word(stack_pointer_at_entry);
    return word && is_trampoline(word);
}

#endif
#endif
