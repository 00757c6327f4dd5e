/* Assembler macros that declare hidden symbols. */

.macro symbol name, type
    .globl \name
    .hidden \name
    .type \name, \type
\name:
.endm

.macro function name
    .balign 16
    symbol \name, %function
    .cfi_startproc
.endm

.macro end name
    .cfi_endproc
    .size \name, . - \name
.endm
