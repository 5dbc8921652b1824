// AArch64 passes the result's address in x8, so a bridge shifts every other argument by one
// register. The bridge ends in a jump, and so leaves no frame for an exception to cross. See
// arch/results.h.
#pragma once

// clang-format off
#define RESULT_BRIDGE(symbol, function)                   \
    ".pushsection .text\n"                                \
    ".balign 4\n"                                         \
    ".globl " symbol "\n"                                 \
    ".type " symbol ", %function\n"                       \
    symbol ":\n"                                          \
    ".cfi_startproc\n"                                    \
    "hint 34\n" /* bti c */                               \
    "mov x7, x6; mov x6, x5; mov x5, x4; mov x4, x3\n"    \
    "mov x3, x2; mov x2, x1; mov x1, x0; mov x0, x8\n"    \
    "b " #function "\n"                                   \
    ".cfi_endproc\n"                                      \
    ".size " symbol ", . - " symbol "\n"                  \
    ".popsection\n"
// clang-format on

#define RESULT_ENTRY(name, function)                               \
    __asm__(".hidden " #name "\n" RESULT_BRIDGE(#name, function)); \
    __attribute__((visibility("hidden"))) void name(void)

// Defined in result_call.S. Its first argument points at two words: the function to call, and the
// result's address.
extern __attribute__((visibility("hidden"))) char result_call[];

#define RESULT_CALL(type, function, place, ...) \
    ((type *)(void *)result_call)((void *)(void *[]){function, place}, __VA_ARGS__)
