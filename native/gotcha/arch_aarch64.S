/* AArch64. The contracts are in arch.h.
 *
 * This file has no BTI or GCS note on purpose: the stubs have no landing pads, and arch_call_from
 * cannot work under a guarded control stack. */
#include "arch.h"
#include "symbols.inc"

.macro code words:vararg
    .byte 2f - 1f
1:  .4byte \words
2:  .balign 16, 0
.endm

.macro open_frame
    stp x29, x30, [sp, -16]!
    .cfi_def_cfa_offset 16
    .cfi_offset x29, -16
    .cfi_offset x30, -8
    mov x29, sp
    .cfi_def_cfa_register x29
.endm

.macro close_frame
    mov sp, x29
    ldp x29, x30, [sp], 16
    .cfi_def_cfa sp, 0
    .cfi_restore x29
    .cfi_restore x30
.endm

#define BTI_C 0xd503245f
#define PUSH_X16_X30 0xa9bf7bf0
#define POP_X29_X30 0xa8c17bfd
#define AUTIASP 0xd50323bf
#define RET 0xd65f03c0

    .section .rodata
    .balign 16
symbol arch_elf, %object
    .long 1026, 1025, 257, 1024         /* R_AARCH64_JUMP_SLOT, _GLOB_DAT, _ABS64, _COPY */
    .long 0x80                          /* STO_AARCH64_VARIANT_PCS: SVE and vector conventions */
    .balign 16
symbol arch_lazy_stubs, %object
    code PUSH_X16_X30
    code BTI_C, PUSH_X16_X30
    .zero 16
symbol arch_return_points, %object
    code POP_X29_X30, RET
    code POP_X29_X30, AUTIASP, RET
    .zero 16

    .bss
    .balign 16
symbol arch_stub_cells, %object
    .zero 16 * ARCH_STUB_COUNT

    .text
function arch_init
    ret
end arch_init

function arch_call_from
    open_frame
    adr x30, 2f
    ldr w9, [x4, 4]
    ldr w10, =AUTIASP
    cmp w9, w10
    b.ne 1f
    hint 25                             /* paciasp, since the return point will check it */
1:  stp x29, x30, [sp, -16]!
    mov x30, x4
    mov x16, x3
    br x16
2:  close_frame
    ret
end arch_call_from
    .ltorg

function arch_pass_context
    mov x3, x17
    ldr x16, [x17]
    br x16
end arch_pass_context

/* The trampoline's frame, from x29. */
#define FRAME (-ARCH_FRAME_SIZE)
#define INTEGERS (FRAME - 80)
#define VECTORS (INTEGERS - 128)

/* Arguments and results use the same registers. x8 points to a large result, and x18 is the static
 * chain. */
.macro registers move
    \move x0, x1, [x29, INTEGERS]
    \move x2, x3, [x29, INTEGERS + 16]
    \move x4, x5, [x29, INTEGERS + 32]
    \move x6, x7, [x29, INTEGERS + 48]
    \move x8, x18, [x29, INTEGERS + 64]
    \move q0, q1, [x29, VECTORS]
    \move q2, q3, [x29, VECTORS + 32]
    \move q4, q5, [x29, VECTORS + 64]
    \move q6, q7, [x29, VECTORS + 96]
.endm

function arch_trampoline
    open_frame
    sub sp, sp, -VECTORS
    registers stp
    sub x0, x29, -FRAME
    add x9, x29, 16
    str x17, [x0, ARCH_FRAME_ENTRY]
    str x30, [x0, ARCH_FRAME_CALLER]
    str x9, [x0, ARCH_FRAME_ARGUMENTS]
    ldr x9, [x17, ARCH_ENTRY_ENTER]
    blr x9
    tbz w0, 0, .Ljump

    /* The copy keeps its place in a 64-byte line, for arguments that are aligned to as much. */
    ldr x9, [x29, FRAME + ARCH_FRAME_WORDS]
    add x10, x29, 16
    sub x11, sp, x9, lsl 3
    sub x11, x11, x10
    and x11, x11, -64
    add sp, x10, x11
    b 2f
1:  ldr x11, [x10, x9, lsl 3]
    str x11, [sp, x9, lsl 3]
2:  subs x9, x9, 1
    b.pl 1b

    registers ldp
    ldr x16, [x29, FRAME + ARCH_FRAME_TARGET]
    blr x16
    registers stp
    sub x0, x29, -FRAME
    ldr x9, [x0, ARCH_FRAME_ENTRY]
    ldr x9, [x9, ARCH_ENTRY_LEAVE]
    blr x9
    registers ldp
    .cfi_remember_state
    close_frame
    ret

.Ljump:
    .cfi_restore_state
    registers ldp
    ldr x16, [x29, FRAME + ARCH_FRAME_TARGET]
    close_frame
    br x16
end arch_trampoline

/* Stubs are assembled, not generated at run time, so that unwinders know them and no memory is ever
 * both writable and executable. Pages that are not used are never read in. */
    .section .text.stubs, "ax", %progbits
function arch_stubs
    .set cell, 0
    .rept ARCH_STUB_COUNT
    adrp x16, arch_stub_cells + cell
    add x16, x16, :lo12:arch_stub_cells + cell
    ldp x16, x17, [x16]
    br x16
    .set cell, cell + 16
    .endr
end arch_stubs

    .section .note.GNU-stack, "", %progbits
