// UTF-8 validation and escaping of control characters.
#include "common/base/escape.h"

#include <stdio.h>
#include <string.h>

size_t escape_decode(const char *text, uint32_t *code_point) {
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const uint8_t *bytes = (const uint8_t *)text;
    *code_point = bytes[0];
    if (bytes[0] < 0x80)
        return 1;
    if (bytes[0] < 0xc0 || bytes[0] >= 0xf8)
        return 0;
    size_t length = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
    uint32_t value = bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        value = value << 6 | (bytes[i] & 0x3f);
    }
    *code_point = value;
    bool surrogate = value >= 0xd800 && value <= 0xdfff;
    return value < smallest[length] || value > 0x10ffff || surrogate ? 0 : length;
}

// C0 and C1 controls, line separators, and the marks that reorder text.
static bool steers_terminal(uint32_t c) {
    return c < 0x20 || (c >= 0x7f && c <= 0x9f) || (c >= 0x2028 && c <= 0x202e) ||
           (c >= 0x2066 && c <= 0x2069);
}

void escape_text(char *out, size_t size, const char *text, bool keep_controls) {
    enum { ESCAPE_LENGTH = 4 };
    size_t used = 0;
    while (*text) {
        uint32_t c;
        size_t length = escape_decode(text, &c);
        bool plain = length && (keep_controls || !steers_terminal(c));
        size_t needed = plain ? length : ESCAPE_LENGTH;
        if (used + needed >= size)
            break;
        if (plain)
            memcpy(out + used, text, length);
        else
            snprintf(out + used, size - used, "\\x%02x", (uint8_t)*text);
        used += needed;
        text += plain ? length : 1;
    }
    out[used] = '\0';
}
