/* An MPI whose functions end in the ways that compilers make. Each returns its first argument. */
    .intel_syntax noprefix

    .macro begin name
    .globl \name
    .type \name, @function
\name:
    .cfi_startproc
    .endm

    .macro finish
    .cfi_endproc
    .endm

    .macro begin_with_rbx name
    begin \name
    push rbx
    push rbx
    pop rbx
    mov ebx, edi
    .endm

    .macro return_rbx
    mov eax, ebx
    pop rbx
    ret
    .endm

    /* Each compares its arguments, and returns by one jump if `condition` holds, else by another. */
    .irp condition, o, no, b, ae, e, ne, be, a, s, ns, p, np, l, ge, le, g
    begin_with_rbx MPI_If_\condition
    cmp edi, esi
    j\condition 1f
    call nothing
    jmp 2f
1:  mov eax, 1
    pop rbx
    ret
2:  xor eax, eax
    pop rbx
    ret
    finish
    .endr

    begin_with_rbx MPI_Init
    return_rbx
    finish

    begin_with_rbx MPI_Finalize
    return_rbx
    finish

    begin_with_rbx MPI_After_a_call
    call nothing
    return_rbx
    finish

    begin_with_rbx MPI_Both_ways_return
    test ebx, ebx
    je 1f
    return_rbx
1:  return_rbx
    finish

    begin_with_rbx MPI_Loop
    mov ecx, 100000
1:  dec ecx
    jne 1b
    return_rbx
    finish

    begin MPI_Frame_pointer
    push rbp
    mov rbp, rsp
    and rsp, -64
    sub rsp, 64
    mov [rbp - 4], edi
    jmp 1f
1:  mov eax, [rbp - 4]
    leave
    ret
    finish

    begin MPI_Spilled_result
    push r12
    sub rsp, 0x1000
    mov [rsp + 12], edi
    xor eax, eax
    jmp 1f
1:  add rsp, 8
    mov r12d, [rsp + 4]
    add rsp, 0xff8
    mov eax, r12d
    pop r12
    ret
    finish

    begin_with_rbx MPI_Cold_part
    test ebx, ebx
    jne .Lcold
    call nothing
    return_rbx
    finish
.Lcold:
    .cfi_startproc
    call nothing
    return_rbx
    .cfi_endproc

    begin_with_rbx MPI_Switch
    lea rdx, [rip + .Ltable]
    xor eax, eax
    test ebx, ebx
    setne al
    movsxd rax, dword ptr [rdx + rax * 4]
    add rax, rdx
    jmp rax
.Lzero:
    return_rbx
.Lother:
    return_rbx
    finish

    begin_with_rbx MPI_Tail_call
    pop rbx
    jmp internal_function@PLT
    finish

    begin_with_rbx MPI_Jump_to_another
    pop rbx
    jmp MPI_After_a_call@PLT
    finish

    begin MPI_Only_a_jump
    jmp body_elsewhere@PLT
    finish

    begin_with_rbx MPI_Through_a_pointer
    pop rbx
    mov rax, [rip + pointer]
    jmp rax
    finish

    .irp name, internal_function, body_elsewhere
    begin_with_rbx \name
    return_rbx
    finish
    .endr

nothing:
    ret

    .section .rodata
.Ltable:
    .long .Lzero - .Ltable, .Lother - .Ltable
    .data
pointer:
    .quad internal_function
    .section .note.GNU-stack, "", @progbits
