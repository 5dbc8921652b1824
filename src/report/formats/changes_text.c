// One row for each change, with its sign.
#include "report/formats/changes_text.h"

#include "base/size.h"
#include "report/model/str.h"
#include "report/model/tvm_names.h"

#include <stdlib.h>
#include <string.h>

char *changes_text_size(int64_t bytes) {
    const char *sign = bytes > 0 ? "+" : bytes < 0 ? "-" : "";
    return str_format("%s%s", sign, SIZE((uint64_t)llabs(bytes)));
}

// NULL where it goes without saying: on the CPU, and where the name is itself a scope.
static const char *place_of(const struct change *change) {
    if (change->scope)
        return change->scope;
    bool is_plain = strcmp(change->device, tvm_names_cpu) == 0 || strchr(change->name, '/');
    return is_plain ? NULL : change->device;
}

void changes_text_table(const struct terminal *terminal, const struct changes *changes,
                        const char *title, size_t top) {
    terminal_line(terminal, STYLE_FAINT, "%11s %10s %10s %11s  %s", "at peak", "before", "after",
                  "still live", title);
    for (size_t i = 0; i < changes->count && i < top; i++) {
        const struct change *change = &changes->items[i];
        OWNED_TEXT *peak = changes_text_size(changes_at(change, MOMENT_PEAK));
        OWNED_TEXT *live = changes_text_size(changes_at(change, MOMENT_LIVE));
        const char *place = place_of(change);
        terminal_line(terminal, STYLE_PLAIN, "%11s %10s %10s %11s  %s%s%s", peak,
                      SIZE(change->before.bytes_at_peak), SIZE(change->after.bytes_at_peak), live,
                      change->name, place ? ", " : "", str_or(place, ""));
    }
    if (changes->count > top)
        terminal_line(terminal, STYLE_FAINT, "... and %zu more", changes->count - top);
    if (!changes->count)
        terminal_line(terminal, STYLE_PLAIN, "%11s", "no change");
}
