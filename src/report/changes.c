// A site's identity leaves out addresses, line numbers and directories, which a rebuild or an edit
// would move. Sites that differ only in those are compared as one.
#include "report/changes.h"

#include "base/size.h"
#include "report/names.h"

#include <stdlib.h>
#include <string.h>

static char *identity_of(const json_t *site) {
    struct buffer buffer;
    FILE *out = buffer_open(&buffer);
    fprintf(out, "%s\n%s", text(site, "scope"), text_or(site, "operator", ""));
    const json_t *frames = json_object_get(site, "frames");
    EACH(frame, frames) {
        if (flag(frame, "plumbing") || !text(frame, "function"))
            continue;
        OWNED_TEXT *function = names_function(frame);
        // The compiler names its clones of a function f.cold, f.isra.0 and so on.
        bool python = flag(frame, "python");
        fprintf(out, "\n%.*s %s", (int)strcspn(function, python ? "" : "."), function,
                python ? basename(text_or(frame, "file", "")) : "");
    }
    return buffer_take(&buffer);
}

static void add_side(json_t *changes, const json_t *report, enum grouping by, const char *side) {
    OWNED_JSON *rows =
        by == BY_SITE ? json_incref(json_object_get(report, "sites")) : groups_build(report, by);
    EACH(row, rows) {
        OWNED_TEXT *device =
            by == BY_SITE ? groups_device_of(row) : model_format("%s", text(row, "device"));
        OWNED_TEXT *key =
            by == BY_SITE ? identity_of(row) : model_format("%s\n%s", device, text(row, "name"));
        json_t *change = child_object(changes, key);
        if (!text(change, "name")) { // rows come largest first
            OWNED_TEXT *site = by == BY_SITE ? names_site(row) : NULL;
            set_text(change, "name", site ? site : text(row, "name"));
            set_text(change, "device", device);
            if (site)
                set_text(change, "scope", text(row, "scope"));
            groups_add(child_object(change, "before"), NULL);
            groups_add(child_object(change, "after"), NULL);
        }
        groups_add(child_object(change, side), row);
    }
}

static uint64_t set_change(json_t *change, const char *name, const char *key) {
    int64_t difference = (int64_t)number(json_object_get(change, "after"), key) -
                         (int64_t)number(json_object_get(change, "before"), key);
    json_object_set_new(change, name, json_integer(difference));
    return (uint64_t)llabs(difference);
}

json_t *changes_build(const json_t *before, const json_t *after, enum grouping by) {
    OWNED_JSON *by_key = json_object();
    add_side(by_key, after, by, "after");
    add_side(by_key, before, by, "before");
    OWNED_JSON *all = model_values(by_key);
    OWNED_JSON *changed = json_array();
    EACH(change, all) {
        uint64_t peak = set_change(change, "peak_change", "bytes_at_peak");
        set_number(change, "magnitude",
                   max_u64(peak, set_change(change, "live_change", "live_bytes")));
        if (number(change, "magnitude"))
            json_array_append(changed, change);
    }
    json_t *sorted = model_sorted(changed, "magnitude", "peak_change");
    EACH(change, sorted) {
        json_object_del(change, "magnitude");
    }
    return sorted;
}

int64_t changes_value(const json_t *change, const char *key) {
    return json_integer_value(json_object_get(change, key));
}

char *changes_format(int64_t bytes) {
    return model_format("%s%s",
                        bytes > 0   ? "+"
                        : bytes < 0 ? "-"
                                    : "",
                        SIZE((uint64_t)llabs(bytes)));
}

void changes_print(const struct terminal *terminal, const json_t *changes, const char *title,
                   size_t top) {
    terminal_line(terminal, STYLE_FAINT, "%11s %10s %10s %11s  %s", "at peak", "before", "after",
                  "still live", title);
    EACH(change, changes) {
        if (change_index >= top)
            continue;
        OWNED_TEXT *peak = changes_format(changes_value(change, "peak_change"));
        OWNED_TEXT *live = changes_format(changes_value(change, "live_change"));
        const char *where = text(change, "scope");
        if (!where && !text_is(change, "device", "cpu") && !strchr(text(change, "name"), '/'))
            where = text(change, "device");
        terminal_line(terminal, STYLE_PLAIN, "%11s %10s %10s %11s  %s%s%s", peak,
                      SIZE(number(json_object_get(change, "before"), "bytes_at_peak")),
                      SIZE(number(json_object_get(change, "after"), "bytes_at_peak")), live,
                      text(change, "name"), where ? ", " : "", where ? where : "");
    }
    if (json_array_size(changes) > top)
        terminal_line(terminal, STYLE_FAINT, "... and %zu more", json_array_size(changes) - top);
    if (!json_array_size(changes))
        terminal_line(terminal, STYLE_PLAIN, "%11s", "no change");
}
