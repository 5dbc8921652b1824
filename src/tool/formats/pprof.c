// A gzipped profile.proto, as pprof reads it. The few messages needed are encoded by hand.
#include "tool/analysis/views/rss_slices.h"
#include "tool/formats/format.h"
#include "tool/model/names.h"
#include "tool/model/str.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

// Field numbers.
enum {
    PROFILE_SAMPLE_TYPE = 1,
    PROFILE_SAMPLE,
    PROFILE_MAPPING,
    PROFILE_LOCATION,
    PROFILE_FUNCTION,
    PROFILE_STRING,
    PROFILE_COMMENT = 13,
    PROFILE_DEFAULT_TYPE
};
enum { SAMPLE_LOCATION = 1, SAMPLE_VALUE, SAMPLE_LABEL };
enum { MAPPING_ID = 1, MAPPING_HAS_FUNCTIONS = 7, MAPPING_HAS_FILES, MAPPING_HAS_LINES };
enum { LOCATION_ID = 1, LOCATION_MAPPING, LOCATION_LINE = 4 };
enum { FUNCTION_ID = 1, FUNCTION_NAME, FUNCTION_FILE = 4 };

enum { WIRE_NUMBER = 0, WIRE_BYTES = 2, THE_MAPPING = 1 };

// A sample is either one of TVM's sites, with the first three values, or a slice of the peak RSS.
enum sample_type { ALLOC_OBJECTS, INUSE_SPACE, PEAK_SPACE, PEAK_RSS, SAMPLE_TYPE_COUNT };

static const struct {
    const char *name, *unit;
} sample_types[SAMPLE_TYPE_COUNT] = {[ALLOC_OBJECTS] = {.name = "alloc_objects", .unit = "count"},
                                     [INUSE_SPACE] = {.name = "inuse_space", .unit = "bytes"},
                                     [PEAK_SPACE] = {.name = "peak_space", .unit = "bytes"},
                                     [PEAK_RSS] = {.name = "peak_rss", .unit = "bytes"}};

struct profile {
    FILE *out;
    struct numbering strings, locations;
};

static void put_varint(FILE *out, uint64_t value) {
    for (; value >= 0x80; value >>= 7)
        fputc((int)(value & 0x7f) | 0x80, out);
    fputc((int)value, out);
}

static void put_number(FILE *out, unsigned field, uint64_t value) {
    put_varint(out, field << 3 | WIRE_NUMBER);
    put_varint(out, value);
}

static void put_bytes(FILE *out, unsigned field, const void *data, size_t size) {
    put_varint(out, field << 3 | WIRE_BYTES);
    put_varint(out, size);
    fwrite(data, 1, size, out);
}

static void put_message(FILE *out, unsigned field, struct buffer *message) {
    OWNED_TEXT *data = buffer_take(message);
    put_bytes(out, field, data, message->size);
}

// ValueType (type, unit), Label (key, text) and Line (function, line) all have this form.
static void put_pair(FILE *out, unsigned field, uint64_t first, uint64_t second) {
    struct buffer message;
    put_number(buffer_open(&message), 1, first);
    put_number(message.stream, 2, second);
    put_message(out, field, &message);
}

// pprof prints names as they are, so control characters are escaped here.
static uint64_t string_id(struct profile *profile, const char *string) {
    struct numbered id = numbering_add_text(&profile->strings, string);
    if (id.is_new) {
        OWNED_TEXT *safe = str_escape(string, false);
        put_bytes(profile->out, PROFILE_STRING, safe, strlen(safe));
    }
    return id.number;
}

static uint64_t location_id(struct profile *profile, const char *function, const char *file,
                            uint64_t line) {
    uint64_t name_id = string_id(profile, function);
    uint64_t file_id = string_id(profile, file);
    const uint64_t key[] = {name_id, file_id, line};
    struct numbered location = numbering_add(&profile->locations, key, sizeof key);
    uint64_t id = location.number + 1; // 0 is reserved
    if (!location.is_new)
        return id;
    struct buffer message;
    put_number(buffer_open(&message), FUNCTION_ID, id);
    put_number(message.stream, FUNCTION_NAME, name_id);
    put_number(message.stream, FUNCTION_FILE, file_id);
    put_message(profile->out, PROFILE_FUNCTION, &message);
    put_number(buffer_open(&message), LOCATION_ID, id);
    put_number(message.stream, LOCATION_MAPPING, THE_MAPPING);
    put_pair(message.stream, LOCATION_LINE, id, line);
    put_message(profile->out, PROFILE_LOCATION, &message);
    return id;
}

static void put_label(struct profile *profile, FILE *sample, const char *key, const char *value) {
    if (!value)
        return;
    uint64_t key_id = string_id(profile, key);
    put_pair(sample, SAMPLE_LABEL, key_id, string_id(profile, value));
}

// An empty stack gets the path's root as its only frame.
static void put_stack(struct profile *profile, FILE *sample, struct names_path path) {
    if (path.leaf)
        put_number(sample, SAMPLE_LOCATION, location_id(profile, path.leaf, "", 0));
    for (size_t i = 0; i < path.frames.count; i++) {
        const struct report_frame *frame = path.frames.items[i];
        if (frame->plumbing)
            continue;
        OWNED_TEXT *function = names_function(frame);
        put_number(sample, SAMPLE_LOCATION,
                   location_id(profile, function, str_or(frame->file, ""), frame->line));
    }
    if (ftell(sample) == 0)
        put_number(sample, SAMPLE_LOCATION, location_id(profile, path.root, "", 0));
}

static void put_values(FILE *sample, const uint64_t values[SAMPLE_TYPE_COUNT]) {
    for (size_t i = 0; i < SAMPLE_TYPE_COUNT; i++)
        put_number(sample, SAMPLE_VALUE, values[i]);
}

static void put_site(struct profile *profile, const struct report_site *site) {
    struct buffer message;
    FILE *sample = buffer_open(&message);
    put_stack(profile, sample,
              (struct names_path){.root = site->scope, .frames = site->frames, .leaf = site->op});
    put_values(sample, (uint64_t[SAMPLE_TYPE_COUNT]){[ALLOC_OBJECTS] = site->counts.allocations,
                                                     [INUSE_SPACE] = site->counts.live_bytes,
                                                     [PEAK_SPACE] = site->counts.bytes_at_peak});
    put_label(profile, sample, "scope", site->scope);
    put_label(profile, sample, "operator", site->op);
    put_label(profile, sample, "tag", site->tag);
    put_message(profile->out, PROFILE_SAMPLE, &message);
}

static void put_slices(struct profile *profile, const struct report *report) {
    OWNED_REGION region = {0};
    struct rss_slices slices = rss_slices_build(&region, report);
    for (size_t i = 0; i < slices.count; i++) {
        const struct rss_slice *slice = &slices.items[i];
        struct buffer message;
        FILE *sample = buffer_open(&message);
        put_stack(profile, sample, slice->path);
        put_values(sample, (uint64_t[SAMPLE_TYPE_COUNT]){[PEAK_RSS] = slice->bytes});
        put_label(profile, sample, "kind", slice->path.root);
        put_label(profile, sample, "tag", slice->path.tag);
        put_message(profile->out, PROFILE_SAMPLE, &message);
    }
}

// Falls back to TVM's peak if the RSS has no recorded parts, since that view would be empty.
static void put_default_type(struct profile *profile, const struct report *report) {
    enum sample_type type = report->rss_peak.bytes ? PEAK_RSS : PEAK_SPACE;
    put_number(profile->out, PROFILE_DEFAULT_TYPE, string_id(profile, sample_types[type].name));
}

// gzclose closes its descriptor, so zlib gets a duplicate. Sets errno on failure.
static bool write_gzip(FILE *out, const char *data, size_t size) {
    gzFile file = gzdopen(dup(fileno(out)), "wb");
    if (!file)
        return false;
    bool written = (size_t)gzwrite(file, data, (unsigned)size) == size;
    return gzclose(file) == Z_OK && written;
}

static void write_pprof(FILE *out, const struct report *report,
                        const struct format_options *options) {
    struct buffer encoded;
    struct profile profile = {.out = buffer_open(&encoded)};
    string_id(&profile, "");
    for (size_t i = 0; i < COUNT_OF(sample_types); i++) {
        uint64_t name = string_id(&profile, sample_types[i].name);
        put_pair(profile.out, PROFILE_SAMPLE_TYPE, name, string_id(&profile, sample_types[i].unit));
    }
    put_default_type(&profile, report);
    // Tells pprof that there is nothing left to symbolize.
    struct buffer mapping;
    put_number(buffer_open(&mapping), MAPPING_ID, THE_MAPPING);
    for (unsigned field = MAPPING_HAS_FUNCTIONS; field <= MAPPING_HAS_LINES; field++)
        put_number(mapping.stream, field, true);
    put_message(profile.out, PROFILE_MAPPING, &mapping);
    for (size_t i = 0; i < report->sites.count; i++)
        put_site(&profile, &report->sites.items[i]);
    put_slices(&profile, report);
    numbering_free(&profile.strings);
    numbering_free(&profile.locations);
    OWNED_TEXT *data = buffer_take(&encoded);
    if (!write_gzip(out, data, encoded.size) && options->error)
        *options->error = errno ? errno : EIO;
}

const struct format pprof_format = {.name = "pprof", .write = write_pprof, .is_binary = true};
