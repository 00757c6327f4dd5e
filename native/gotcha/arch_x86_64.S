/* x86-64. The contracts are in arch.h.
 *
 * This file has no CET note on purpose: arch_call_from cannot work under a shadow stack. */
#include "arch.h"
#include "symbols.inc"

.macro code bytes:vararg
    .byte 2f - 1f
1:  .byte \bytes
2:  .balign 16, 0
.endm

.macro open_frame
    push %rbp
    .cfi_def_cfa_offset 16
    .cfi_offset %rbp, -16
    mov %rsp, %rbp
    .cfi_def_cfa_register %rbp
.endm

.macro close_frame
    leave
    .cfi_def_cfa %rsp, 8
    .cfi_restore %rbp
.endm

#define ENDBR64 0xf3, 0x0f, 0x1e, 0xfa

    .section .rodata
    .balign 16
symbol arch_elf, @object
    .long 7, 6, 1, 5                    /* R_X86_64_JUMP_SLOT, _GLOB_DAT, _64, _COPY */
    .long 0
    .balign 16
symbol arch_lazy_stubs, @object
    code 0x68                           /* push $index */
    code ENDBR64, 0x68
    code ENDBR64, 0x41, 0x53, 0xff, 0x35 /* mold: push %r11; push GOT+8 */
    .zero 16
symbol arch_return_points, @object
    code 0xc3                           /* ret */
    .zero 16

    .bss
    .balign 16
symbol arch_stub_cells, @object
    .zero 16 * ARCH_STUB_COUNT
/* 0: no AVX. Otherwise 1 + the register for XGETBV that best tells which vector state is in use. */
vector_query:
    .zero 4

    .text
function arch_init
    mov %rbx, %r8
    .cfi_register %rbx, %r8
    mov $1, %eax
    cpuid
    not %ecx
    test $(1 << 27 | 1 << 28), %ecx     /* OSXSAVE and AVX */
    jnz 1f
    xor %ecx, %ecx
    xgetbv
    test $4, %al
    jz 1f
    mov $13, %eax
    mov $1, %ecx
    cpuid
    shr $2, %eax
    and $1, %eax
    inc %eax
    mov %eax, vector_query(%rip)
1:  mov %r8, %rbx
    .cfi_restore %rbx
    ret
end arch_init

function arch_call_from
    open_frame
    lea 1f(%rip), %rax
    push %rax                           /* aligns, and suits an unwinder that skips a word */
    push %rax
    push %r8
    jmp *%rcx
1:  close_frame
    ret
end arch_call_from

function arch_pass_context
    mov %r11, %rcx
    jmp *(%r11)
end arch_pass_context

/* The trampoline's frame, from %rbp. */
#define FRAME (-ARCH_FRAME_SIZE)
#define INTEGERS (FRAME - 64)
#define VECTOR_STATE (INTEGERS - 8)
#define X87_STATUS (INTEGERS - 16)
#define VECTORS (X87_STATUS - 8 * 64)
#define X87_RESULTS (VECTORS + 2 * 64)
#define USES_YMM 0x04
#define USES_ZMM 0x40

/* Vectors move at the width that is in use: touching wider registers would slow the program's SSE
 * code, and on some processors its clock. Clobbers %rax, %rcx and %rdx. */
.macro save_vectors numbers:vararg
    xor %eax, %eax
    mov vector_query(%rip), %ecx
    dec %ecx
    js 1f
    xgetbv
1:  mov %eax, VECTOR_STATE(%rbp)
    test $(USES_YMM | USES_ZMM), %al
    jnz 2f
    .irp n, \numbers
    movups %xmm\n, VECTORS + 64 * \n(%rbp)
    .endr
    jmp 5f
2:  test $USES_ZMM, %al
    jnz 3f
    .irp n, \numbers
    vmovups %ymm\n, VECTORS + 64 * \n(%rbp)
    .endr
    jmp 4f
3:  .irp n, \numbers
    vmovups %zmm\n, VECTORS + 64 * \n(%rbp)
    .endr
4:  vzeroupper
5:
.endm

.macro restore_vectors numbers:vararg
    cmpl $0, vector_query(%rip)
    je 1f
    vzeroupper                          /* what was not in use was zero */
    testb $(USES_YMM | USES_ZMM), VECTOR_STATE(%rbp)
    jnz 2f
1:  .irp n, \numbers
    movups VECTORS + 64 * \n(%rbp), %xmm\n
    .endr
    jmp 4f
2:  testb $USES_ZMM, VECTOR_STATE(%rbp)
    jnz 3f
    .irp n, \numbers
    vmovups VECTORS + 64 * \n(%rbp), %ymm\n
    .endr
    jmp 4f
3:  .irp n, \numbers
    vmovups VECTORS + 64 * \n(%rbp), %zmm\n
    .endr
4:
.endm

/* %rax counts a variadic call's vectors, and %r10 is the static chain. */
.macro save_arguments
    .set offset, INTEGERS
    .irp register, rdi, rsi, rdx, rcx, r8, r9, rax, r10
    mov %\register, offset(%rbp)
    .set offset, offset + 8
    .endr
    save_vectors 0, 1, 2, 3, 4, 5, 6, 7
.endm

.macro restore_arguments
    restore_vectors 0, 1, 2, 3, 4, 5, 6, 7
    .set offset, INTEGERS
    .irp register, rdi, rsi, rdx, rcx, r8, r9, rax, r10
    mov offset(%rbp), %\register
    .set offset, offset + 8
    .endr
.endm

/* Pops result `n` off the x87 stack and counts it in %esi, or goes to `done` if there is none. */
.macro pop_x87 n, done
    fxam
    fnstsw %ax
    and $0x4500, %eax
    cmp $0x4100, %eax
    je \done
    fstpt X87_RESULTS + 16 * \n(%rbp)
    inc %esi
.endm

function arch_trampoline
    open_frame
    lea VECTORS(%rbp), %rsp
    and $-16, %rsp
    save_arguments
    mov %r11, FRAME + ARCH_FRAME_ENTRY(%rbp)
    mov 8(%rbp), %rax
    mov %rax, FRAME + ARCH_FRAME_CALLER(%rbp)
    lea 16(%rbp), %rax
    mov %rax, FRAME + ARCH_FRAME_ARGUMENTS(%rbp)
    lea FRAME(%rbp), %rdi
    call *ARCH_ENTRY_ENTER(%r11)
    test %al, %al
    jz .Ljump

    /* The copy keeps its place in a 64-byte line, for arguments that are aligned to as much. */
    mov FRAME + ARCH_FRAME_WORDS(%rbp), %rcx
    lea 16(%rbp), %rsi
    lea (,%rcx,8), %rdx
    mov %rsp, %rax
    sub %rdx, %rax
    sub %rsi, %rax
    and $-64, %rax
    lea (%rsi,%rax), %rsp
    test $1, %cl
    jz 2f
    sub $8, %rdx
    mov (%rsi,%rdx), %rax
    mov %rax, (%rsp,%rdx)
    jmp 2f
1:  movups (%rsi,%rdx), %xmm0
    movups %xmm0, (%rsp,%rdx)
2:  sub $16, %rdx
    jns 1b

    fnstsw X87_STATUS(%rbp)
    restore_arguments
    call *FRAME + ARCH_FRAME_TARGET(%rbp)
    mov %rax, INTEGERS(%rbp)
    mov %rdx, INTEGERS + 8(%rbp)
    save_vectors 0, 1

    /* Examining an empty x87 register is slow, so first see whether the top has moved. */
    xor %esi, %esi
    fnstsw %ax
    xor X87_STATUS(%rbp), %ax
    test $0x3800, %ax
    jz 1f
    pop_x87 0, 1f
    pop_x87 1, 1f
1:  mov %esi, X87_STATUS(%rbp)

    and $-16, %rsp                      /* old compilers call __tls_get_addr misaligned */
    lea FRAME(%rbp), %rdi
    mov ARCH_FRAME_ENTRY(%rdi), %rax
    call *ARCH_ENTRY_LEAVE(%rax)

    cmpl $1, X87_STATUS(%rbp)
    jb 2f
    je 1f
    fldt X87_RESULTS + 16(%rbp)
1:  fldt X87_RESULTS(%rbp)
2:  restore_vectors 0, 1
    mov INTEGERS(%rbp), %rax
    mov INTEGERS + 8(%rbp), %rdx
    .cfi_remember_state
    close_frame
    ret

.Ljump:
    .cfi_restore_state
    restore_arguments
    mov FRAME + ARCH_FRAME_TARGET(%rbp), %r11
    close_frame
    jmp *%r11
end arch_trampoline

/* Stubs are assembled, not generated at run time, so that unwinders know them and no memory is ever
 * both writable and executable. Pages that are not used are never read in. */
    .section .text.stubs, "ax", @progbits
function arch_stubs
    .set cell, 0
    .rept ARCH_STUB_COUNT
    mov arch_stub_cells + cell + 8(%rip), %r11
    jmp *arch_stub_cells + cell(%rip)
    .balign ARCH_STUB_SIZE, 0xcc
    .set cell, cell + 16
    .endr
end arch_stubs

    .section .note.GNU-stack, "", @progbits
