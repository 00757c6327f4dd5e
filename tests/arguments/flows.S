/* Functions that treat their arguments in the ways that compilers do. Each `entry_X` leads to a
 * call that returns to `after_X`. */
.intel_syntax noprefix
.text

#define BEGIN(name) .globl entry_##name; .type entry_##name, @function; entry_##name: .cfi_startproc
#define CALL(name) call other; .globl after_##name; after_##name:
#define END ret; .cfi_endproc

other: .cfi_startproc
    END

BEGIN(saved)
    push rbx
    sub rsp, 16
    mov rbx, rdi
    mov r12d, esi
    mov [rsp + 4], edx
    movsxd r13, ecx
    mov r10, r8
    mov r14b, r9b
    CALL(saved)
    END

BEGIN(changed_on_one_path)
    mov rbx, rdi
    mov rbp, rsi
    test edx, edx
    je 1f
    inc rbx
1:  CALL(changed_on_one_path)
    END

BEGIN(changed_in_loop)
    mov rbx, rdi
    mov rbp, rsi
1:  CALL(changed_in_loop)
    add rbx, 8
    test eax, eax
    jne 1b
    END

BEGIN(changed_unnamed)
    mov rbx, rdi
    mov r12, rsi
    mov r13, rcx
    mul r8
    mov r14, rdx
    xchg r15, r13
    cpuid
    CALL(changed_unnamed)
    END

BEGIN(overwritten_slot)
    sub rsp, 40
    mov [rsp], rdi
    mov [rsp + 8], rsi
    mov [rsp + 24], rdx
    mov byte ptr [rsp + 7], 0
    movups [rsp + 16], xmm0
    CALL(overwritten_slot)
    END

BEGIN(address_taken)
    sub rsp, 24
    mov [rsp], rdi
    mov [rsp + 8], rsi
    mov [rsp + 16], rdx
    lea rdi, [rsp + 8]
    CALL(address_taken)
    END

BEGIN(pushed_for_callee)
    mov rbx, rdi
    push rsi
    CALL(pushed_for_callee)
    END

BEGIN(realigned)
    push rbp
    mov rbp, rsp
    and rsp, -64
    sub rsp, 64
    mov [rsp + 8], rdi
    mov rbx, [rbp + 16]
    CALL(realigned)
    END

BEGIN(tail_jump)
    mov rax, rdi
    mov rdi, rsi
    mov rsi, rax
    jmp body
    .cfi_endproc
body: .cfi_startproc
    mov rbx, rdi
    mov r12, rsi
    CALL(tail_jump)
    END

BEGIN(switch)
    mov rbx, rdi
    mov rbp, rsi
    lea rcx, [rip + cases]
    movsxd rax, dword ptr [rcx + rdx * 4]
    add rax, rcx
    jmp rax
.Lfirst:
    xor ebx, ebx
.Lsecond:
    CALL(switch)
    END

BEGIN(unknown_jump)
    mov rbx, rdi
    push rax
    test edx, edx
    je 1f
    jmp rsi
1:  CALL(unknown_jump)
    END

BEGIN(no_return)
    mov rbx, rdi
    test esi, esi
    je 1f
    xor ebx, ebx
    call abort@plt
1:  CALL(no_return)
    END

BEGIN(caller)
    mov edi, 7
    mov esi, r12d
    lea edx, [rbx + 1]
    mov ecx, [rbp - 20]
    mov r8d, eax
    CALL(caller)
    END

/* As for `tag++`. */
BEGIN(caller_stores)
    mov edi, [rbp - 20]
    mov dword ptr [rbp - 20], 0
    CALL(caller_stores)
    END

BEGIN(caller_branches)
    mov edi, 1
    test eax, eax
    je 1f
    mov edi, 2
1:  CALL(caller_branches)
    END

.section .rodata
cases: .long .Lfirst - cases, .Lsecond - cases, 0x7fffffff
.section .note.GNU-stack, "", @progbits
