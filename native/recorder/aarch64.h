/* SPDX-License-Identifier: Apache-2.0 */
/* The AArch64 procedure call standard and the virtual counter. See arch.h. */
#ifndef MPITRACE_RECORDER_AARCH64_H
#define MPITRACE_RECORDER_AARCH64_H

#define STUB_SIZE 16
#define ARCH_STACK_WORDS 8
#define ARCH_CLOCKSOURCE "arch_sys_counter"
#define CALL_SIZE 144
#define ARCH_ARGUMENT_WORD(position)                                                               \
    (CALL_SIZE / 8 + ((position) < 8 ? (position) : 4 + (position)))

#ifndef __ASSEMBLER__

#include <stdint.h>

static inline uint64_t arch_counter(void)
{
    uint64_t ticks;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
    return ticks;
}

static inline const uint64_t *arch_stack_arguments(const uint64_t *stack_pointer)
{
    return stack_pointer;
}

#else
/* clang-format off */

/* The hook travels in x9, since a linker's veneer for a far branch may use x16 and x17. */
.macro STUB index
    hint 34 /* bti c */
    adrp x9, mpitrace_hooks + HOOK_SIZE * \index
    add x9, x9, :lo12:mpitrace_hooks + HOOK_SIZE * \index
    b mpitrace_trampoline
.endm

.macro BEGIN name
    .globl \name
    .hidden \name
    .type \name, %function
    .p2align 6
\name:
    .cfi_startproc
    stp x29, x30, [sp, -16]!
    .cfi_def_cfa_offset 16
    .cfi_offset x29, -16
    .cfi_offset x30, -8
    mov x29, sp
    .cfi_def_cfa_register x29
.endm

.macro POP_FRAME
    mov sp, x29
    ldp x29, x30, [sp], 16
    .cfi_def_cfa sp, 0
    .cfi_restore x29
    .cfi_restore x30
.endm

.macro END name
    .cfi_endproc
    .size \name, . - \name
.endm

/* x8 points to a large result. */
.macro INTEGERS move
    \move x0, x1, [x29, -80]
    \move x2, x3, [x29, -64]
    \move x4, x5, [x29, -48]
    \move x6, x7, [x29, -32]
    \move x8, x9, [x29, -16]
.endm

.macro VECTORS move
    \move q0, q1, [sp]
    \move q2, q3, [sp, 32]
    \move q4, q5, [sp, 64]
    \move q6, q7, [sp, 96]
.endm

.macro TRAMPOLINE
/*
 * The frame holds a struct call, which starts with the callee's stack arguments, and the saved
 * registers.
 */
BEGIN mpitrace_trampoline
    .cfi_personality 0x1b, mpitrace_personality
    sub sp, sp, CALL_SIZE + 80
    INTEGERS stp
    mov x0, sp
    mov x1, x9
    add x2, x29, 16
    mov x3, x30
    bl mpitrace_enter
    mov w10, w0
    INTEGERS ldp
    ldr x16, [x9]
    tbz w10, 0, 1f
    blr x16
    .globl mpitrace_trampoline_return
    .hidden mpitrace_trampoline_return
mpitrace_trampoline_return:
    stp x0, x1, [x29, -16]
    mov w1, w0
    mov x0, sp
    bl mpitrace_leave
    ldp x0, x1, [x29, -16]
    .cfi_remember_state
    POP_FRAME
    ret
    .cfi_restore_state
1:  POP_FRAME
    br x16
END mpitrace_trampoline

BEGIN mpitrace_keeping_vectors
    sub sp, sp, 128
    VECTORS stp
    mov x16, x0
    mov x0, x1
    blr x16
    VECTORS ldp
    POP_FRAME
    ret
END mpitrace_keeping_vectors
.endm

/* clang-format on */
#endif
#endif
