// Parts and host sites describe the same bytes, so each byte is taken from only one of them:
// - `host` and `heap` parts are divided among their sites.
// - A `file` part keeps its name, under the stack that mapped it.
// - TVM's parts stay whole, because its sites are known only at its own peak, not at the peak RSS.
#include "tool/analysis/views/rss_slices.h"

#include "tool/analysis/views/site_list.h"
#include "tool/model/str.h"

#include <inttypes.h>
#include <string.h>

struct slicer {
    struct region *region;
    struct site_list sites;
    struct rss_slices slices;
    uint64_t left;          // of the peak
    struct numbering lines; // from a Python line to an index into `mappers`
    struct {
        LIST_OF(struct report_frames);
    } mappers;
};

static void add_slice(struct slicer *slicer, struct names_path path, uint64_t bytes) {
    struct rss_slice slice = {.path = path, .bytes = min_u64(bytes, slicer->left)};
    slicer->left -= slice.bytes;
    if (slice.bytes)
        *LIST_ADD(slicer->region, &slicer->slices) = slice;
}

// The kind of part in which a site's bytes lie.
static const char *part_kind_of(const struct report_site *site) {
    const char *kind = site_list_host_kind(site);
    if (strcmp(kind, "file") == 0 || strcmp(kind, "library") == 0)
        return "file";
    return strcmp(kind, "sampled") == 0 ? "heap" : "host";
}

// Sampled sites are estimates. If the sites add up to more than `bytes`, all are scaled down.
static void divide_among_sites(struct slicer *slicer, const char *kind, uint64_t bytes,
                               const char *name_of_rest) {
    __uint128_t claimed = 0;
    for (size_t i = 0; i < slicer->sites.count; i++)
        if (strcmp(part_kind_of(&slicer->sites.items[i]), kind) == 0)
            claimed += slicer->sites.items[i].counts.bytes_at_peak;
    uint64_t rest = bytes;
    for (size_t i = 0; i < slicer->sites.count; i++) {
        const struct report_site *site = &slicer->sites.items[i];
        if (strcmp(part_kind_of(site), kind) != 0)
            continue;
        uint64_t share = site->counts.bytes_at_peak;
        if (claimed > bytes)
            share = (uint64_t)((__uint128_t)share * bytes / claimed);
        struct names_path path = names_path(site);
        path.root = kind;
        add_slice(slicer, path, share);
        rest -= share;
    }
    add_slice(slicer, (struct names_path){.root = kind, .leaf = name_of_rest}, rest);
}

static struct numbered place_of_line(struct slicer *slicer, const char *python_line) {
    struct numbered place = numbering_add_text(&slicer->lines, python_line);
    if (place.is_new)
        LIST_ADD(slicer->region, &slicer->mappers);
    return place;
}

static bool is_at_line(const struct report_frame *frame, const char *python_line) {
    OWNED_TEXT *own = str_format("%s:%" PRIu64, str_or(frame->file, ""), frame->line);
    return strcmp(own, python_line) == 0;
}

// One line, such as an import, may map many files through different stacks. So keep only the frames
// from that line outward, and take them from the line's largest site.
static void note_mapper(struct slicer *slicer, const struct report_site *site) {
    if (!site->python_line)
        return;
    struct numbered place = place_of_line(slicer, site->python_line);
    for (size_t i = 0; place.is_new && i < site->frames.count; i++) {
        if (is_at_line(site->frames.items[i], site->python_line)) {
            LIST_APPEND(slicer->region, &slicer->mappers.items[place.number],
                        site->frames.items + i, site->frames.count - i);
            return;
        }
    }
}

static void add_part(struct slicer *slicer, const struct report_part *part) {
    struct names_path path = {.root = part->kind, .leaf = part->name};
    if (str_starts_with_any(part->kind, STR_LIST("file", "shared")) && part->python_line) {
        uint32_t place = place_of_line(slicer, part->python_line).number;
        path.frames = slicer->mappers.items[place];
    }
    add_slice(slicer, path, part->bytes);
}

struct rss_slices rss_slices_build(struct region *region, const struct report *report) {
    OWNED_REGION scratch = {0};
    struct slicer slicer = {.region = region,
                            .sites = site_list_of_host(&scratch, report),
                            .left = report->rss_peak.bytes};
    for (size_t i = 0; i < slicer.sites.count; i++)
        if (strcmp(part_kind_of(&slicer.sites.items[i]), "file") == 0)
            note_mapper(&slicer, &slicer.sites.items[i]);
    uint64_t host = 0;
    uint64_t heap = 0;
    for (size_t i = 0; i < report->rss_peak.parts.count; i++) {
        const struct report_part *part = &report->rss_peak.parts.items[i];
        if (strcmp(part->kind, "host") == 0)
            host = min_u64(host + part->bytes, INT64_MAX);
        else if (strcmp(part->kind, "heap") == 0)
            heap = min_u64(heap + part->bytes, INT64_MAX);
        else
            add_part(&slicer, part);
    }
    divide_among_sites(&slicer, "host", host, "(no stack)");
    divide_among_sites(&slicer, "heap", heap, "(not sampled)");
    add_slice(&slicer, (struct names_path){.root = "unknown"}, slicer.left);
    numbering_free(&slicer.lines);
    return slicer.slices;
}
