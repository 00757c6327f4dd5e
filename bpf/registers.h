/* SPDX-License-Identifier: Apache-2.0 */
/* Where each architecture keeps a call's return address. */
#ifndef MPITRACE_REGISTERS_H
#define MPITRACE_REGISTERS_H

/* A return probe swaps the return address for a trampoline at the start of a page of its own. */
static __always_inline bool is_trampoline(u64 address)
{
    return (address & 0xfff) == 0;
}

#if defined(__aarch64__)

#define RETURN_POPS 0
#define PROBE_ADDRESS(registers) ((registers)->pc)

static __always_inline u64 return_address_at_entry(u64 stack_pointer, struct pt_regs *registers)
{
    return registers->regs[30];
}

/* The callee saves the address where it likes, so there is nothing to check. */
static __always_inline bool may_still_return(u64 stack_pointer_at_entry)
{
    return true;
}

#else

#define RETURN_POPS 8
#define PROBE_ADDRESS(registers) ((registers)->ip)

static __always_inline u64 stack_word(u64 address)
{
    u64 word = 0;
    /* The process chooses its stack pointer, and may aim it at the kernel. */
    if (HAS_READ_USER || (s64)address > 0)
        read_user(&word, sizeof word, (void *)address);
    return word;
}

static __always_inline u64 return_address_at_entry(u64 stack_pointer, struct pt_regs *registers)
{
    return stack_word(stack_pointer);
}

static __always_inline bool may_still_return(u64 stack_pointer_at_entry)
{
    u64 word = stack_word(stack_pointer_at_entry);
    return word && is_trampoline(word);
}

#endif
#endif
