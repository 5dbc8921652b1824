// The bridge from C to a C++ function that returns an object. See results.h.
    .text
    .balign 4
    .globl result_call
    .hidden result_call
    .type result_call, %function
result_call:
    .cfi_startproc
    hint 34 // bti c
    ldp x16, x8, [x0]
    mov x0, x1
    mov x1, x2
    mov x2, x3
    mov x3, x4
    mov x4, x5
    mov x5, x6
    mov x6, x7
    br x16
    .cfi_endproc
    .size result_call, . - result_call

    .section .note.GNU-stack, "", %progbits
