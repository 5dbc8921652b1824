// Works on a finished report, so a JSON file groups as its ledger would.
#include "report/groups.h"

#include "report/names.h"

#include <string.h>

const char *const grouping_names[GROUPING_COUNT] = {"site", "operator", "scope", "line", "thread"};

char *groups_device_of(const json_t *site) {
    const char *scope = text_or(site, "scope", "");
    return model_format("%.*s", (int)strcspn(scope, strncmp(scope, "cpu:", 4) == 0 ? ":" : "/"),
                        scope);
}

const json_t *groups_device_totals(const json_t *report, const char *device) {
    const json_t *devices = json_object_get(report, "devices");
    EACH(other, devices) {
        if (text_is(other, "name", device))
            return other;
    }
    return strcmp(device, "cpu") == 0 ? json_object_get(report, "totals") : NULL;
}

void groups_add(json_t *group, const json_t *counts) {
    static const char *const summed[] = {"allocations", "bytes_at_peak", "live_bytes"};
    for (size_t i = 0; i < COUNT_OF(summed); i++)
        add_number(group, summed[i], number(counts, summed[i]));
    set_number(group, "largest_bytes",
               max_u64(number(group, "largest_bytes"), number(counts, "largest_bytes")));
}

// Counts join those with the same name and device, and the same `apart`.
static void add(json_t *groups, const json_t *site, const char *name, const json_t *counts,
                size_t apart) {
    OWNED_TEXT *device = groups_device_of(site);
    OWNED_TEXT *key = model_format("%zu/%s/%s", apart, device, name);
    json_t *group = child_object(groups, key);
    set_text(group, "name", name);
    set_text(group, "device", device);
    groups_add(group, counts);
}

json_t *groups_build(const json_t *report, enum grouping by) {
    static const char *const keys[][2] = {[BY_OPERATOR] = {"operator", "(no operator)"},
                                          [BY_SCOPE] = {"scope", ""},
                                          [BY_LINE] = {"python_line", "(no Python line)"},
                                          [BY_THREAD] = {"name", "(unknown thread)"}};
    OWNED_JSON *groups = json_object();
    const json_t *sites = json_object_get(report, "sites");
    EACH(site, sites) {
        const json_t *threads = json_object_get(site, "threads");
        if (by == BY_SITE) {
            OWNED_TEXT *name = names_site(site);
            add(groups, site, name, site, site_index);
        } else if (by == BY_THREAD && json_array_size(threads)) {
            EACH(share, threads) {
                add(groups, site, text_or(share, keys[by][0], keys[by][1]), share, 0);
            }
        } else {
            add(groups, site, text_or(site, keys[by][0], keys[by][1]), site, 0);
        }
    }
    OWNED_JSON *list = model_values(groups);
    return model_sorted(list, "bytes_at_peak", "largest_bytes");
}
