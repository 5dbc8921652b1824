// Decodes x86-64 instructions. They vary in length, so any byte may be the start of one.
#include "arch/instructions.h"

#include <string.h>

const size_t instruction_alignment = 1;

// Each of these is followed by a 32-bit operand.
#define CALL "\xe8"
#define JUMP "\xe9"
#define CALL_RIP "\xff\x15"
#define JUMP_RIP "\xff\x25"
#define MOV_EAX "\xb8"
#define MOV_R11D "\x41\xbb" // in mold's stubs
#define LEA_RAX_RIP "\x48\x8d\x05"

// These take no operand, but match only if more code follows them.
#define ENDBR64 "\xf3\x0f\x1e\xfa"
#define BND "\xf2"

// What follows the opcode, or NULL if it is not at `at`.
static const uint8_t *after(const char *opcode, const uint8_t *at, const uint8_t *end) {
    size_t length = strlen(opcode);
    bool found = at + length + sizeof(int32_t) <= end && memcmp(at, opcode, length) == 0;
    return found ? at + length : NULL;
}

static int32_t operand(const uint8_t *at) {
    int32_t value;
    memcpy(&value, at, sizeof value);
    return value;
}

static uintptr_t relative(const char *opcode, const uint8_t *at, const uint8_t *end) {
    at = after(opcode, at, end);
    return at ? (uintptr_t)at + sizeof(int32_t) + (uintptr_t)(intptr_t)operand(at) : 0;
}

uintptr_t instruction_target(const uint8_t *at, const uint8_t *end) {
    return relative(CALL, at, end) | relative(JUMP, at, end);
}

uintptr_t instruction_slot(const uint8_t *at, const uint8_t *end) {
    return relative(CALL_RIP, at, end) | relative(JUMP_RIP, at, end);
}

uintptr_t instruction_stub_slot(const uint8_t *at, const uint8_t *end) {
    if (after(ENDBR64, at, end))
        at += strlen(ENDBR64);
    if (after(MOV_R11D, at, end))
        at += strlen(MOV_R11D) + sizeof(int32_t);
    if (after(BND, at, end))
        at += strlen(BND);
    return instruction_slot(at, end);
}

uintptr_t instruction_result(const uint8_t *at, const uint8_t *end) {
    const uint8_t *absolute = after(MOV_EAX, at, end);
    return absolute ? (uint32_t)operand(absolute) : relative(LEA_RAX_RIP, at, end);
}
