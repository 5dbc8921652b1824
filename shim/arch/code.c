// Searches a function's machine code without disassembling it. Every offset is tried as the start
// of the wanted instruction, and matches only if it leads to exactly the wanted address.
#include "arch/code.h"

#include "arch/instructions.h"

#include <string.h>

enum { LONGEST_FUNCTION = 512, LONGEST_GETTER = 48, MAX_SLOTS = 4, LONGEST_STUB = 17 };

// The function's size, at most `max`: the distance to the next function in .eh_frame_hdr's sorted
// table. 0 if the function is not in `image`.
static size_t extent_of(const struct image *image, const void *function, size_t max) {
    struct image_functions functions;
    if (!image_functions(image, &functions))
        return 0;
    intptr_t start = (intptr_t)((uintptr_t)function - functions.base);
    for (size_t low = 0, high = functions.count; low < high;) {
        size_t middle = (low + high) / 2;
        intptr_t entry = functions.entries[middle].start;
        if (entry > start) {
            max = min_u64(max, (size_t)(entry - start));
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    while (max && !image_holds(image, (uintptr_t)function, max, PF_R | PF_X))
        max--;
    return max;
}

struct slots {
    uintptr_t addresses[MAX_SLOTS];
    size_t count;
};

static void add_slot(void **slot, void *context) {
    struct slots *slots = context;
    if (slots->count < MAX_SLOTS)
        slots->addresses[slots->count++] = (uintptr_t)slot;
}

static bool is_among(const struct slots *slots, uintptr_t address) {
    for (size_t i = 0; i < slots->count; i++)
        if (slots->addresses[i] == address)
            return true;
    return false;
}

static bool is_stub_for(const struct image *image, const struct slots *slots, uintptr_t target) {
    const uint8_t *stub = (const uint8_t *)target;
    return image_holds(image, target, LONGEST_STUB, PF_R | PF_X) &&
           is_among(slots, instruction_stub_slot(stub, stub + LONGEST_STUB));
}

bool code_calls(const struct image *image, const void *function, const char *name) {
    struct slots slots = {.count = 0};
    image_each_slot(image, name, add_slot, &slots);
    // A program with its own malloc defines the function instead of importing it.
    uintptr_t defined = (uintptr_t)image_symbol(image, name, NULL);
    const uint8_t *end = (const uint8_t *)function + extent_of(image, function, LONGEST_FUNCTION);
    for (const uint8_t *at = function; at < end; at += instruction_alignment) {
        uintptr_t target = instruction_target(at, end);
        if (target && (target == defined || is_stub_for(image, &slots, target)))
            return true;
        if (is_among(&slots, instruction_slot(at, end)))
            return true;
    }
    return false;
}

bool code_returns_text(const struct image *image, const void *function, const char *text) {
    size_t size = strlen(text) + 1;
    const uint8_t *end = (const uint8_t *)function + extent_of(image, function, LONGEST_GETTER);
    for (const uint8_t *at = function; at < end; at += instruction_alignment) {
        uintptr_t result = instruction_result(at, end);
        if (result && image_holds(image, result, size, PF_R) &&
            memcmp((const void *)result, text, size) == 0)
            return true;
    }
    return false;
}
