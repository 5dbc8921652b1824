// Punctuation and layout. jansson spells reals, and any string that needs an escape.
#include "tool/formats/json/json_out.h"

#include "common/base/debug.h"
#include "tool/model/memory.h"
#include "tool/model/str.h"

#include <inttypes.h>
#include <jansson.h>
#include <math.h>
#include <string.h>

// What starts a line at the current depth; NULL where items share their line.
static const char *line_start(const struct json_out *out) {
    if (out->layout != JSON_OUT_LINES)
        return NULL;
    return out->depth == 1 ? "\n  " : out->depth == 2 && out->in_top_list ? "\n    " : NULL;
}

static void begin_item(struct json_out *out) {
    if (!out->after_key) {
        if (out->after_item)
            putc_unlocked(',', out->stream);
        if (line_start(out))
            fputs_unlocked(line_start(out), out->stream);
        else if (out->after_item && out->layout == JSON_OUT_LINES)
            putc_unlocked(' ', out->stream);
    }
    out->after_key = false;
    out->after_item = true;
}

static void end_key(struct json_out *out) {
    fputs_unlocked(out->layout == JSON_OUT_LINES ? ": " : ":", out->stream);
    out->after_key = true;
}

void json_out_open(struct json_out *out, char bracket) {
    begin_item(out);
    putc_unlocked(bracket, out->stream);
    out->after_item = false;
    if (++out->depth == 2)
        out->in_top_list = bracket == '[';
}

void json_out_close(struct json_out *out, char bracket) {
    DEBUG_ASSERT(out->depth > 0 && !out->after_key);
    if (out->after_item && line_start(out))
        fputs_unlocked(out->depth == 1 ? "\n" : "\n  ", out->stream);
    putc_unlocked(bracket, out->stream);
    out->after_item = true;
    if (--out->depth == 0 && out->layout == JSON_OUT_LINES)
        putc_unlocked('\n', out->stream);
}

// Writes JSON text, and escapes the one character that jansson leaves and the layout cannot have.
static int put_escaping(const char *json, size_t size, void *context) {
    const struct json_out *out = context;
    char unsafe = out->layout == JSON_OUT_HTML ? '<' : '\x7f';
    for (const char *found; (found = memchr(json, unsafe, size)); json = found + 1) {
        fwrite_unlocked(json, 1, found - json, out->stream);
        fprintf(out->stream, "\\u%04x", unsafe);
        size -= found + 1 - json;
    }
    fwrite_unlocked(json, 1, size, out->stream);
    return 0;
}

// Frees the value.
static void put_by_jansson(struct json_out *out, json_t *value) {
    if (!value || json_dump_callback(value, put_escaping, out, JSON_OUT_FLAGS) != 0)
        memory_exhausted();
    json_decref(value);
}

static void put_word(struct json_out *out, const char *word) {
    begin_item(out);
    fputs_unlocked(word, out->stream);
}

struct json_out *json_out_key(struct json_out *out, const char *key) {
    DEBUG_ASSERT(out->depth > 0 && !out->after_key);
    json_out_text(out, key);
    end_key(out);
    return out;
}

void json_out_null(struct json_out *out) {
    put_word(out, "null");
}

void json_out_flag(struct json_out *out, bool value) {
    put_word(out, value ? "true" : "false");
}

void json_out_integer(struct json_out *out, int64_t value) {
    begin_item(out);
    fprintf(out->stream, "%" PRId64, value);
}

void json_out_count(struct json_out *out, uint64_t value) {
    json_out_integer(out, (int64_t)min_u64(value, INT64_MAX));
}

void json_out_real(struct json_out *out, double value) {
    begin_item(out);
    put_by_jansson(out, isfinite(value) ? json_real(value) : json_null());
}

static bool needs_jansson(const char *text) {
    for (const uint8_t *c = (const uint8_t *)text; *c; c++)
        if (*c < ' ' || *c > '~' || *c == '"' || *c == '\\')
            return true;
    return false;
}

void json_out_text(struct json_out *out, const char *text) {
    if (!text) {
        json_out_null(out);
        return;
    }
    begin_item(out);
    if (needs_jansson(text)) {
        OWNED_TEXT *valid = str_escape(text, true);
        put_by_jansson(out, json_string(valid));
    } else {
        putc_unlocked('"', out->stream);
        put_escaping(text, strlen(text), out);
        putc_unlocked('"', out->stream);
    }
}

// The end of the string, number or word at `json`.
static const char *end_of_scalar(const char *json, const char *end) {
    if (*json != '"') {
        while (json < end && !strchr(",]}", *json))
            json++;
        return json;
    }
    for (json++; *json != '"'; json++)
        json += *json == '\\';
    return json + 1;
}

void json_out_verbatim(struct json_out *out, const char *json, size_t size) {
    for (const char *end = json + size, *next; json < end; json = next) {
        next = json + 1;
        if (*json == '{' || *json == '[') {
            json_out_open(out, *json);
        } else if (*json == '}' || *json == ']') {
            json_out_close(out, *json);
        } else if (*json == ':') {
            end_key(out);
        } else if (*json != ',') {
            next = end_of_scalar(json, end);
            begin_item(out);
            put_escaping(json, next - json, out);
        }
    }
}
