// Parses and prints byte counts with integers only, so that the program's locale has no effect.
#include "common/base/size.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define BLANKS " \t\r\n"

static const char units[] = "KMGTPE";

static bool parse_unit(const char *text, unsigned *shift) {
    const char *unit = *text ? strchr(units, *text & ~0x20) : NULL;
    *shift = 0;
    if (unit && *unit) {
        *shift = 10 * (unsigned)(unit - units + 1);
        text += (text[1] | 0x20) == 'i' ? 2 : 1;
    }
    if ((*text | 0x20) == 'b')
        text++;
    return text[strspn(text, BLANKS)] == '\0';
}

bool size_parse(const char *text, uint64_t *bytes) {
    enum { MAX_DIGITS = 19 };
    __uint128_t number = 0;
    uint64_t divisor = 1;
    unsigned digits = 0;
    bool fraction = false;
    for (text += strspn(text, BLANKS);; text++) {
        if (*text == '.' && !fraction) {
            fraction = true;
            continue;
        }
        if (*text < '0' || *text > '9')
            break;
        if (++digits > MAX_DIGITS)
            return false;
        number = number * 10 + (unsigned)(*text - '0');
        divisor *= fraction ? 10 : 1;
    }
    unsigned shift;
    if (!digits || !parse_unit(text + strspn(text, BLANKS), &shift) || (fraction && !shift))
        return false;
    number = (number << shift) / divisor;
    *bytes = (uint64_t)number;
    return number <= INT64_MAX;
}

struct size_text size_format(uint64_t bytes) {
    struct size_text out;
    if (bytes < KIB) {
        snprintf(out.text, sizeof out.text, "%" PRIu64 " B", bytes);
        return out;
    }
    for (unsigned unit = 0;; unit++) {
        unsigned shift = 10 * (unit + 1);
        uint64_t tenths =
            (uint64_t)(((__uint128_t)bytes * 10 + ((uint64_t)1 << (shift - 1))) >> shift);
        if (tenths < 10 * KIB) {
            snprintf(out.text, sizeof out.text, "%u.%u %ciB", (unsigned)(tenths / 10),
                     (unsigned)(tenths % 10), units[unit]);
            return out;
        }
    }
}
