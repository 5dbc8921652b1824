// Nothing is decoded. Each offset is tried as the start of the wanted instruction, and counts only
// if its 32-bit operand leads to exactly the wanted address.
#include "arch/code.h"

#include <string.h>

enum { LONGEST_FUNCTION = 512, LONGEST_GETTER = 48, MOST_SLOTS = 4, LONGEST_STUB = 17 };
enum {
    CALL = 0xe8,
    JUMP = 0xe9,
    INDIRECT = 0xff,
    CALL_RIP = 0x15,
    JUMP_RIP = 0x25,
    BND = 0xf2,
    MOV_EAX = 0xb8
};

static const uint8_t endbr64[] = {0xf3, 0x0f, 0x1e, 0xfa};
static const uint8_t mov_r11d[] = {0x41, 0xbb}; // in mold's stubs, with a 32-bit operand
static const uint8_t lea_rax_rip[] = {0x48, 0x8d, 0x05};

static int32_t operand(const uint8_t *at) {
    int32_t value;
    memcpy(&value, at, sizeof value);
    return value;
}

static uintptr_t relative(const uint8_t *at) {
    return (uintptr_t)at + sizeof(int32_t) + (uintptr_t)(intptr_t)operand(at);
}

// Up to the next function in .eh_frame_hdr's sorted table; 0 if the function is not in `image`.
static size_t extent_of(const struct image *image, const void *function, size_t most) {
    struct image_functions functions;
    if (!image_functions(image, &functions))
        return 0;
    intptr_t start = (intptr_t)((uintptr_t)function - functions.base);
    for (size_t low = 0, high = functions.count; low < high;) {
        size_t middle = (low + high) / 2;
        intptr_t entry = functions.entries[middle].start;
        if (entry > start) {
            most = min_u64(most, (size_t)(entry - start));
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    while (most && !image_holds(image, (uintptr_t)function, most, PF_R | PF_X))
        most--;
    return most;
}

struct slots {
    uintptr_t addresses[MOST_SLOTS];
    size_t count;
};

static void add_slot(void **slot, void *context) {
    struct slots *slots = context;
    if (slots->count < MOST_SLOTS)
        slots->addresses[slots->count++] = (uintptr_t)slot;
}

static bool goes_through(const struct slots *slots, const uint8_t *at) {
    if (at[0] != INDIRECT || (at[1] != CALL_RIP && at[1] != JUMP_RIP))
        return false;
    for (size_t i = 0; i < slots->count; i++)
        if (slots->addresses[i] == relative(at + 2))
            return true;
    return false;
}

static bool is_stub_for(const struct image *image, const struct slots *slots, uintptr_t target) {
    if (!image_holds(image, target, LONGEST_STUB, PF_R | PF_X))
        return false;
    const uint8_t *at = (const uint8_t *)target;
    if (memcmp(at, endbr64, sizeof endbr64) == 0)
        at += sizeof endbr64;
    if (memcmp(at, mov_r11d, sizeof mov_r11d) == 0)
        at += sizeof mov_r11d + sizeof(int32_t);
    return goes_through(slots, at + (*at == BND));
}

bool code_calls(const struct image *image, const void *function, const char *name) {
    struct slots slots = {.count = 0};
    image_each_slot(image, name, add_slot, &slots);
    // A program with its own malloc defines the function instead of importing it.
    uintptr_t defined = (uintptr_t)image_symbol(image, name, NULL);
    const uint8_t *end = (const uint8_t *)function + extent_of(image, function, LONGEST_FUNCTION);
    for (const uint8_t *at = function; at + 5 <= end; at++) {
        bool direct = *at == CALL || *at == JUMP;
        if (direct && (relative(at + 1) == defined || is_stub_for(image, &slots, relative(at + 1))))
            return true;
        if (at + 6 <= end && goes_through(&slots, at))
            return true;
    }
    return false;
}

bool code_returns_text(const struct image *image, const void *function, const char *text) {
    size_t size = strlen(text) + 1;
    const uint8_t *end = (const uint8_t *)function + extent_of(image, function, LONGEST_GETTER);
    for (const uint8_t *at = function; at + 5 <= end; at++) {
        uintptr_t target = *at == MOV_EAX ? (uint32_t)operand(at + 1) : 0;
        if (at + 7 <= end && memcmp(at, lea_rax_rip, sizeof lea_rax_rip) == 0)
            target = relative(at + sizeof lea_rax_rip);
        if (target && image_holds(image, target, size, PF_R) &&
            memcmp((const void *)target, text, size) == 0)
            return true;
    }
    return false;
}
