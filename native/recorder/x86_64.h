/* SPDX-License-Identifier: Apache-2.0 */
/* The System V x86-64 calling convention and the time-stamp counter. See arch.h. */
#ifndef MPITRACE_RECORDER_X86_64_H
#define MPITRACE_RECORDER_X86_64_H

#define STUB_SIZE 16
#define ARCH_STACK_WORDS 10
#define ARCH_CLOCKSOURCE "tsc"
#define CALL_SIZE 160
#define ARCH_ARGUMENT_WORD(position)                                                               \
    (CALL_SIZE / 8 + ((position) < 6 ? 7 - (position) : 4 + (position)))

#ifndef __ASSEMBLER__

#include <stdint.h>

/* No fence, for speed: a very short call is also charged for loads that began just before it. */
static inline uint64_t arch_counter(void)
{
    return __builtin_ia32_rdtsc();
}

static inline const uint64_t *arch_stack_arguments(const uint64_t *stack_pointer)
{
    return stack_pointer + 1;
}

#else
/* Marks the object as fit for shadow stacks, where the build asks for them. */
#ifdef __CET__
#include <cet.h>
#endif
/* clang-format off */

.macro STUB index
    endbr64
    lea mpitrace_hooks + HOOK_SIZE * \index(%rip), %r11
    {disp32} jmp mpitrace_trampoline
.endm

.macro BEGIN name
    .globl \name
    .hidden \name
    .type \name, @function
    .p2align 6
\name:
    .cfi_startproc
    push %rbp
    .cfi_def_cfa_offset 16
    .cfi_offset %rbp, -16
    mov %rsp, %rbp
    .cfi_def_cfa_register %rbp
.endm

.macro POP_FRAME
    leave
    .cfi_def_cfa %rsp, 8
    .cfi_restore %rbp
.endm

.macro END name
    .cfi_endproc
    .size \name, . - \name
.endm

.macro TRAMPOLINE
/*
 * The frame holds a struct call, which starts with the callee's stack arguments, and the saved
 * registers.
 */
BEGIN mpitrace_trampoline
    .cfi_personality 0x1b, mpitrace_personality
    sub $CALL_SIZE + 64, %rsp
    mov %rdi, -8(%rbp)
    mov %rsi, -16(%rbp)
    mov %rdx, -24(%rbp)
    mov %rcx, -32(%rbp)
    mov %r8, -40(%rbp)
    mov %r9, -48(%rbp)
    mov %rax, -56(%rbp)
    mov %r11, -64(%rbp)
    mov %rsp, %rdi
    mov %r11, %rsi
    lea 8(%rbp), %rdx
    mov 8(%rbp), %rcx
    call mpitrace_enter
    test %al, %al
    mov -8(%rbp), %rdi
    mov -16(%rbp), %rsi
    mov -24(%rbp), %rdx
    mov -32(%rbp), %rcx
    mov -40(%rbp), %r8
    mov -48(%rbp), %r9
    mov -56(%rbp), %rax
    mov -64(%rbp), %r11
    jz 1f
    call *(%r11)
    .globl mpitrace_trampoline_return
    .hidden mpitrace_trampoline_return
mpitrace_trampoline_return:
    mov %rax, -56(%rbp)
    mov %rdx, -64(%rbp)
    mov %rsp, %rdi
    mov %eax, %esi
    call mpitrace_leave
    mov -56(%rbp), %rax
    mov -64(%rbp), %rdx
    .cfi_remember_state
    POP_FRAME
    ret
    .cfi_restore_state
1:  POP_FRAME
    jmp *(%r11)
END mpitrace_trampoline

BEGIN mpitrace_keeping_vectors
    sub $128, %rsp
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7
    movaps %xmm\n, 16 * \n(%rsp)
    .endr
    xchg %rdi, %rsi
    call *%rsi
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7
    movaps 16 * \n(%rsp), %xmm\n
    .endr
    POP_FRAME
    ret
END mpitrace_keeping_vectors
.endm

/* clang-format on */
#endif
#endif
