// One row for each change, with its sign.
#include "tool/formats/text/changes_text.h"

#include "common/base/size.h"
#include "tool/model/str.h"
#include "tool/model/tvm_names.h"

#include <string.h>

char *changes_text_size(int64_t bytes) {
    const char *sign = bytes > 0 ? "+" : bytes < 0 ? "-" : "";
    return str_format("%s%s", sign, SIZE(bytes < 0 ? -(uint64_t)bytes : (uint64_t)bytes));
}

// NULL where it goes without saying: on the CPU, and where the name is itself a scope.
static const char *place_of(const struct change *change) {
    if (change->scope)
        return change->scope;
    bool is_plain = strcmp(change->device, tvm_names_cpu) == 0 || strchr(change->name, '/');
    return is_plain ? NULL : change->device;
}

struct headings {
    const char *peak, *name;
    const char *live; // NULL for no such column
};

static void print_row(const struct terminal *terminal, const struct change *change, bool has_live) {
    OWNED_TEXT *peak = changes_text_size(changes_at(change, MOMENT_PEAK));
    OWNED_TEXT *live = changes_text_size(changes_at(change, MOMENT_LIVE));
    const char *place = place_of(change);
    // Never cut: the line and the caller, which tell the rows apart, lie in the middle.
    terminal_whole(terminal, STYLE_PLAIN, "%11s %10s %10s %11s  %s%s%s", peak,
                   SIZE(change->before.bytes_at_peak), SIZE(change->after.bytes_at_peak),
                   has_live ? live : "", change->name, place ? ", " : "", str_or(place, ""));
}

static void print_table(const struct terminal *terminal, const struct changes *changes,
                        struct headings headings, size_t top) {
    terminal_line(terminal, STYLE_FAINT, "%11s %10s %10s %11s  %s", headings.peak, "before",
                  "after", str_or(headings.live, ""), headings.name);
    for (size_t i = 0; i < changes->count && i < top; i++)
        print_row(terminal, &changes->items[i], headings.live);
    if (changes->count > top)
        terminal_line(terminal, STYLE_FAINT, "... and %zu more", changes->count - top);
    if (!changes->count)
        terminal_line(terminal, STYLE_PLAIN, "%11s", "no change");
}

void changes_text_table(const struct terminal *terminal, const struct changes *changes,
                        const char *title, size_t top) {
    print_table(terminal, changes,
                (struct headings){.peak = "at peak", .live = "still live", .name = title}, top);
}

void changes_text_host(const struct terminal *terminal, const struct changes *changes, size_t top) {
    print_table(terminal, changes,
                (struct headings){.peak = "at peak RSS", .live = "still live", .name = "host site"},
                top);
}

void changes_text_parts(const struct terminal *terminal, const struct changes *changes,
                        size_t top) {
    print_table(terminal, changes, (struct headings){.peak = "at peak RSS", .name = "part"}, top);
}
