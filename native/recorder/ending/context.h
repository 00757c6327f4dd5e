/* SPDX-License-Identifier: Apache-2.0 */
/* A thread's registers, as a signal handler or getcontext() is given them. */
#ifndef MPITRACE_RECORDER_CONTEXT_H
#define MPITRACE_RECORDER_CONTEXT_H

#include "mpitrace_ending.h"

#include <ucontext.h>

#ifdef __x86_64__

static inline uintptr_t context_stack_pointer(const ucontext_t *context)
{
    return (uintptr_t)context->uc_mcontext.gregs[REG_RSP];
}

static inline void copy_registers(struct mpitrace_failure *failure, const ucontext_t *context)
{
    static const uint8_t by_dwarf_number[] = {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
                                              REG_RBP, REG_RSP, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                              REG_R12, REG_R13, REG_R14, REG_R15};
    for (unsigned i = 0; i < sizeof by_dwarf_number; i++)
        failure->registers[i] = (uint64_t)context->uc_mcontext.gregs[by_dwarf_number[i]];
    failure->pc = (uint64_t)context->uc_mcontext.gregs[REG_RIP];
}

#else

static inline uintptr_t context_stack_pointer(const ucontext_t *context)
{
    return context->uc_mcontext.sp;
}

static inline void copy_registers(struct mpitrace_failure *failure, const ucontext_t *context)
{
    for (unsigned i = 0; i < 31; i++)
        failure->registers[i] = context->uc_mcontext.regs[i];
    failure->registers[31] = context->uc_mcontext.sp;
    failure->pc = context->uc_mcontext.pc;
}

#endif
#endif
