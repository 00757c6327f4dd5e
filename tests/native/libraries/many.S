/* More functions than there are stubs: many_0, many_1 and so on, each with a pointer to it. They
 * are all `seven`. */
.macro alias number
    .globl many_\number
    .type many_\number STT_FUNC
    .set many_\number, seven
    .8byte many_\number
.endm

    .text
seven:
#ifdef __x86_64__
    mov $7, %eax
#else
    mov w0, 7
#endif
    ret

    .section .data.rel.ro, "aw"
    .balign 8
    .altmacro
    .set count, 0
    .rept 16500
    alias %count
    .set count, count + 1
    .endr

    .section .note.GNU-stack, ""
