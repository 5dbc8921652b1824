// A gzipped profile.proto, as pprof reads it. The few messages needed are encoded by hand.
#include "report/formats.h"

#include "report/names.h"

#include <stdlib.h>
#include <string.h>
#include <zlib.h>

// Field numbers.
enum {
    PROFILE_SAMPLE_TYPE = 1,
    PROFILE_SAMPLE,
    PROFILE_MAPPING,
    PROFILE_LOCATION,
    PROFILE_FUNCTION,
    PROFILE_STRING,
    PROFILE_DEFAULT_TYPE = 14
};
enum { SAMPLE_LOCATION = 1, SAMPLE_VALUE, SAMPLE_LABEL };
enum { MAPPING_ID = 1, MAPPING_HAS_FUNCTIONS = 7, MAPPING_HAS_FILES, MAPPING_HAS_LINES };
enum { LOCATION_ID = 1, LOCATION_MAPPING, LOCATION_LINE = 4 };
enum { FUNCTION_ID = 1, FUNCTION_NAME, FUNCTION_FILE = 4 };

enum { WIRE_NUMBER = 0, WIRE_BYTES = 2, THE_MAPPING = 1 };

static const struct {
    const char *name, *unit, *key;
} values[] = {{"alloc_objects", "count", "allocations"},
              {"inuse_space", "bytes", "live_bytes"},
              {"peak_space", "bytes", "bytes_at_peak"}};

struct profile {
    FILE *out;
    json_t *strings, *locations; // each maps content to its number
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
static uint64_t string_id(const struct profile *profile, const char *string) {
    if (!json_object_get(profile->strings, string)) {
        OWNED_TEXT *safe = model_escaped(string, false);
        set_number(profile->strings, string, json_object_size(profile->strings));
        put_bytes(profile->out, PROFILE_STRING, safe, strlen(safe));
    }
    return number(profile->strings, string);
}

static uint64_t location_id(const struct profile *profile, const char *function, const char *file,
                            uint64_t line) {
    uint64_t name_id = string_id(profile, function);
    uint64_t file_id = string_id(profile, file);
    OWNED_TEXT *key = model_format("%lu %lu %lu", name_id, file_id, line);
    if (json_object_get(profile->locations, key))
        return number(profile->locations, key);
    uint64_t id = json_object_size(profile->locations) + 1;
    set_number(profile->locations, key, id);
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

static void put_label(const struct profile *profile, FILE *sample, const char *key,
                      const char *value) {
    if (!value)
        return;
    uint64_t key_id = string_id(profile, key);
    put_pair(sample, SAMPLE_LABEL, key_id, string_id(profile, value));
}

static void put_sample(const struct profile *profile, const json_t *site) {
    struct buffer message;
    FILE *sample = buffer_open(&message);
    const char *op = text(site, "operator");
    const json_t *frames = json_object_get(site, "frames");
    if (op)
        put_number(sample, SAMPLE_LOCATION, location_id(profile, op, "", 0));
    EACH(frame, frames) {
        OWNED_TEXT *function = flag(frame, "plumbing") ? NULL : names_function(frame);
        if (function)
            put_number(
                sample, SAMPLE_LOCATION,
                location_id(profile, function, text_or(frame, "file", ""), number(frame, "line")));
    }
    if (ftell(sample) == 0)
        put_number(sample, SAMPLE_LOCATION, location_id(profile, text(site, "scope"), "", 0));
    for (size_t i = 0; i < COUNT_OF(values); i++)
        put_number(sample, SAMPLE_VALUE, number(site, values[i].key));
    put_label(profile, sample, "scope", text(site, "scope"));
    put_label(profile, sample, "operator", op);
    put_message(profile->out, PROFILE_SAMPLE, &message);
}

static void put_gzipped(FILE *out, char *data, size_t size) {
    enum { GZIP_WINDOW = MAX_WBITS + 16, MEMORY_LEVEL = 8 };
    z_stream stream = {.next_in = (Bytef *)data, .avail_in = (uInt)size};
    if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW, MEMORY_LEVEL,
                     Z_DEFAULT_STRATEGY) != Z_OK)
        model_out_of_memory();
    for (int status = Z_OK; status == Z_OK;) {
        Bytef chunk[16384];
        stream.next_out = chunk;
        stream.avail_out = sizeof chunk;
        status = deflate(&stream, Z_FINISH);
        fwrite(chunk, 1, sizeof chunk - stream.avail_out, out);
    }
    deflateEnd(&stream);
}

void pprof_write(FILE *out, const json_t *report) {
    struct buffer whole;
    OWNED_JSON *strings = json_object();
    OWNED_JSON *locations = json_object();
    const struct profile profile = {buffer_open(&whole), strings, locations};
    string_id(&profile, "");
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        uint64_t name = string_id(&profile, values[i].name);
        put_pair(profile.out, PROFILE_SAMPLE_TYPE, name, string_id(&profile, values[i].unit));
    }
    put_number(profile.out, PROFILE_DEFAULT_TYPE, string_id(&profile, "peak_space"));
    // Tells pprof that there is nothing left to symbolize.
    struct buffer mapping;
    put_number(buffer_open(&mapping), MAPPING_ID, THE_MAPPING);
    for (unsigned field = MAPPING_HAS_FUNCTIONS; field <= MAPPING_HAS_LINES; field++)
        put_number(mapping.stream, field, true);
    put_message(profile.out, PROFILE_MAPPING, &mapping);
    const json_t *sites = json_object_get(report, "sites");
    EACH(site, sites) {
        put_sample(&profile, site);
    }
    OWNED_TEXT *data = buffer_take(&whole);
    put_gzipped(out, data, whole.size);
}
