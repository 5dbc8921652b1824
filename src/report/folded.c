// Folded stacks, one line per site, for flamegraph.pl and speedscope.
#include "report/formats.h"

#include "report/names.h"

#include <inttypes.h>
#include <string.h>

json_t *folded_path(const json_t *site) {
    json_t *path = json_pack("[O]", json_object_get(site, "scope"));
    const json_t *frames = json_object_get(site, "frames");
    for (size_t i = json_array_size(frames); i-- > 0;) {
        const json_t *frame = json_array_get(frames, i);
        OWNED_TEXT *name = flag(frame, "plumbing") ? NULL : names_frame(frame);
        if (name)
            json_array_append_new(path, model_text(name));
    }
    OWNED_TEXT *last = flag(site, "overflow") ? names_site(site) : NULL;
    if (last || text(site, "operator"))
        json_array_append_new(path, model_text(last ? last : text(site, "operator")));
    return path;
}

void folded_write(FILE *out, const json_t *report, const char *key) {
    const json_t *sites = json_object_get(report, "sites");
    EACH(site, sites) {
        if (!number(site, key))
            continue;
        OWNED_JSON *path = folded_path(site);
        EACH(step, path) {
            OWNED_TEXT *name = model_escaped(json_string_value(step), false);
            for (char *separator = name; (separator = strchr(separator, ';'));)
                *separator = ',';
            fprintf(out, "%s%s", step_index ? ";" : "", name);
        }
        fprintf(out, " %" PRIu64 "\n", number(site, key));
    }
}
