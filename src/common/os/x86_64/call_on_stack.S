// void call_on_stack(void *argument, void (*function)(void *), void *top)
// Calls function(argument) on the stack that ends at `top`. The last words stay free: libc's syscall
// reads a seventh argument from above its return address, even when it is reached by a tail call.
    .text
    .globl call_on_stack
    .hidden call_on_stack
    .type call_on_stack, @function
call_on_stack:
    .cfi_startproc
    push %rbp
    .cfi_def_cfa_offset 16
    .cfi_offset %rbp, -16
    mov %rsp, %rbp
    .cfi_def_cfa_register %rbp
    lea -64(%rdx), %rsp
    call *%rsi
    leave
    .cfi_def_cfa %rsp, 8
    ret
    .cfi_endproc
    .size call_on_stack, . - call_on_stack

    .section .note.GNU-stack, "", @progbits
