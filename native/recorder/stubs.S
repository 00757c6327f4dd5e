/* SPDX-License-Identifier: Apache-2.0 */
/* The preloaded library's stubs: ordinary code with unwind information, so none is generated. */
#include "arch.h"

    .text
    .globl mpitrace_stubs
    .hidden mpitrace_stubs
    .type mpitrace_stubs, %function
    .p2align 4
mpitrace_stubs:
    .cfi_startproc
    .set .Lindex, 0
    .rept MAX_HOOKS
    STUB .Lindex
    .set .Lindex, .Lindex + 1
    /* Fails the build if an option of the assembler has padded the stub. */
    .org mpitrace_stubs + STUB_SIZE * .Lindex
    .endr
    .cfi_endproc
    .size mpitrace_stubs, . - mpitrace_stubs

    .section .note.GNU-stack, "", %progbits
