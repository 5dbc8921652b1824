// Decodes AArch64 instructions. Loading an address takes two: adrp puts its page into a register,
// and a later add or ldr supplies the offset. Linkers may turn the adrp, or the whole pair, into an
// adr.
#include "arch/instructions.h"

const size_t instruction_alignment = sizeof(uint32_t);

// An instruction is of this kind if `word & mask` equals `bits`.
struct kind {
    uint32_t mask, bits;
};

static const struct kind branch = {0x7c000000, 0x14000000}; // b and bl
static const struct kind adr = {0x9f000000, 0x10000000};
static const struct kind adrp = {0x9f000000, 0x90000000};
static const struct kind add = {0xffc00000, 0x91000000};  // 64 bits, and an unshifted constant
static const struct kind load = {0xffc00000, 0xf9400000}; // 64 bits, and an unsigned offset
static const struct kind bti_c = {0xffffffff, 0xd503245f};

enum { ADRP_PAGE = 4096, RESULT_REGISTER = 0, FARTHEST_PARTNER = 8 };

// Returns 0, which is no valid instruction, past `end`.
static uint32_t fetch(const uint8_t *at, const uint8_t *end) {
    return at + sizeof(uint32_t) <= end ? *(const uint32_t *)at : 0;
}

static bool is(struct kind kind, uint32_t word) {
    return (word & kind.mask) == kind.bits;
}

static uint32_t field(uint32_t word, int lowest, int width) {
    return word >> lowest & ((1U << width) - 1);
}

static intptr_t signed_field(uint32_t word, int lowest, int width) {
    intptr_t sign = (intptr_t)1 << (width - 1);
    return ((intptr_t)field(word, lowest, width) ^ sign) - sign;
}

static uint32_t destination(uint32_t word) {
    return field(word, 0, 5);
}

static uintptr_t constant(uint32_t word) {
    return field(word, 10, 12);
}

// What an adr or adrp computes.
static uintptr_t address_made(const uint8_t *at, uint32_t word) {
    intptr_t distance = signed_field(word, 5, 19) * 4 + field(word, 29, 2);
    if (is(adrp, word))
        return ((uintptr_t)at / ADRP_PAGE + distance) * ADRP_PAGE;
    return is(adr, word) ? (uintptr_t)at + distance : 0;
}

// Finds the next instruction of this kind that reads the register set by the one at `at`.
static uint32_t partner(struct kind kind, const uint8_t *at, const uint8_t *end) {
    for (size_t i = 1; i <= FARTHEST_PARTNER; i++) {
        uint32_t word = fetch(at + i * sizeof word, end);
        if (is(kind, word) && field(word, 5, 5) == destination(fetch(at, end)))
            return word;
    }
    return 0;
}

uintptr_t instruction_target(const uint8_t *at, const uint8_t *end) {
    uint32_t word = fetch(at, end);
    return is(branch, word) ? (uintptr_t)at + signed_field(word, 0, 26) * sizeof word : 0;
}

// A function's address is loaded only to call it, so the call itself is not looked for.
uintptr_t instruction_slot(const uint8_t *at, const uint8_t *end) {
    uintptr_t page = address_made(at, fetch(at, end));
    uint32_t second = page ? partner(load, at, end) : 0;
    return second ? page + constant(second) * sizeof(uintptr_t) : 0;
}

uintptr_t instruction_stub_slot(const uint8_t *at, const uint8_t *end) {
    return instruction_slot(is(bti_c, fetch(at, end)) ? at + sizeof(uint32_t) : at, end);
}

uintptr_t instruction_result(const uint8_t *at, const uint8_t *end) {
    uint32_t first = fetch(at, end);
    uintptr_t address = address_made(at, first);
    uint32_t second = address ? partner(add, at, end) : 0;
    if (second)
        return destination(second) == RESULT_REGISTER ? address + constant(second) : 0;
    return destination(first) == RESULT_REGISTER ? address : 0;
}
