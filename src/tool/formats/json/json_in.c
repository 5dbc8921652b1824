// jansson reads ahead, but tells how much it used, so the rest is put back into a window on the
// stream. It also words every syntax error, including those between the pieces.
#include "tool/formats/json/json_in.h"

#include "tool/model/memory.h"
#include "tool/model/numbering.h"
#include "tool/model/str.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define LARGEST_FILE (512 * MIB)
#define TOO_LARGE "the file is too large for a JSON report (over 512 MiB)"

// What jansson may ask for, in all, by the time that it has read so many bytes. For a report it
// asks for under 12 times as many; for a file that is all brackets, 40 to 70 times.
#define BASE_BUDGET (16 * MIB)
enum { BUDGET_PER_BYTE = 24 };

// And for one piece. The largest in a report is a site with 65,536 threads, which takes far less.
#define PIECE_BUDGET (256 * MIB)

enum {
    WINDOW_BYTES = 64 * 1024,
    FEED_BYTES = 256,               // the most that jansson gets at once
    HISTORY_BYTES = 2 * FEED_BYTES, // what a refill keeps, so that it can be put back
};

struct json_in {
    FILE *stream;
    char window[WINDOW_BYTES];
    size_t at, end;
    int line;        // of window[at]
    uint64_t offset; // of window[at] in the document

    const char *preamble; // goes to jansson before the stream does
    json_t *piece;
    uint64_t allocated_before_piece;
    bool met_nul; // which jansson takes for the end of the input
    struct numbering keys;
    bool is_first; // no key or element has come since the last opening bracket

    bool failed;
    struct error error;
};

// jansson's allocator hook takes no context.
static uint64_t allocated;

static void *counted_malloc(size_t size) {
    allocated += size;
    void *memory = malloc(size);
    if (!memory) {
        // jansson does not survive every failed allocation, so the message comes from here.
        fputs("tvmem: the JSON report is too large for the memory that is available\n", stderr);
        exit(2);
    }
    return memory;
}

// The first cause is the one to tell.
static void fail(struct json_in *in, const char *cause) {
    if (!in->failed)
        error_set(&in->error, "%s", cause);
    in->failed = true;
}

// Is there a byte at `at`, if need be after reading more?
static bool fill(struct json_in *in) {
    if (in->at == in->end && !in->failed) {
        size_t kept = min_u64(in->end, HISTORY_BYTES);
        memmove(in->window, in->window + in->end - kept, kept);
        size_t count = fread(in->window + kept, 1, WINDOW_BYTES - kept, in->stream);
        in->at = kept;
        in->end = kept + count;
        if (ferror(in->stream))
            fail(in, strerror(errno));
        else if (in->offset + count > LARGEST_FILE)
            fail(in, TOO_LARGE);
    }
    return in->at < in->end && !in->failed;
}

static int count_lines(const char *bytes, size_t size) {
    int lines = 0;
    for (const char *end = bytes + size; (bytes = memchr(bytes, '\n', end - bytes)); bytes++)
        lines++;
    return lines;
}

static void advance(struct json_in *in, size_t count) {
    in->line += count_lines(in->window + in->at, count);
    in->at += count;
    in->offset += count;
}

static void put_back(struct json_in *in, size_t count) {
    // jansson skips a NUL that follows a number, and leaves it out of the bytes that it has used.
    if (count > in->at) {
        fail(in, "the JSON is not valid: it has NUL bytes");
        return;
    }
    in->at -= count;
    in->offset -= count;
    in->line -= count_lines(in->window + in->at, count);
}

static bool is_blank(int c) {
    return c == ' ' || c == '\t' || c == '\r' || c == '\n';
}

// Skips blanks and returns the next byte, without taking it; or EOF.
static int peek(struct json_in *in) {
    while (fill(in)) {
        size_t next = in->at;
        while (next < in->end && is_blank(in->window[next]))
            next++;
        advance(in, next - in->at);
        if (next < in->end)
            return (uint8_t)in->window[next];
    }
    return EOF;
}

static bool accept(struct json_in *in, char wanted) {
    bool found = peek(in) == wanted;
    if (found)
        advance(in, 1);
    return found;
}

static size_t feed(void *buffer, size_t size, void *context) {
    struct json_in *in = context;
    size_t count = strnlen(in->preamble, size);
    if (count) {
        memcpy(buffer, in->preamble, count);
        in->preamble += count;
        return count;
    }
    if (allocated > BASE_BUDGET + BUDGET_PER_BYTE * in->offset ||
        allocated - in->allocated_before_piece > PIECE_BUDGET)
        fail(in, "the JSON is too large or too finely divided to be a tvmem report");
    if (!fill(in))
        return 0;
    count = min_u64(min_u64(size, FEED_BYTES), in->end - in->at);
    memcpy(buffer, in->window + in->at, count);
    in->met_nul |= memchr(buffer, '\0', count) != NULL;
    advance(in, count);
    return count;
}

// Replaces `piece` with the next value of `preamble` and the stream.
static void parse(struct json_in *in, const char *preamble, size_t flags) {
    json_decref(in->piece);
    in->piece = NULL;
    if (in->failed)
        return;
    int first_line = in->line;
    uint64_t first_offset = in->offset;
    json_error_t problem;
    in->preamble = preamble;
    in->allocated_before_piece = allocated;
    json_set_alloc_funcs(counted_malloc, free);
    in->piece =
        json_load_callback(feed, in, flags | JSON_DECODE_ANY | JSON_REJECT_DUPLICATES, &problem);
    json_set_alloc_funcs(malloc, free);
    if (in->piece) {
        put_back(in, in->offset - first_offset - problem.position);
        return;
    }
    int line = first_line + problem.line - 1;
    OWNED_TEXT *cause =
        json_error_code(&problem) == json_error_premature_end_of_input
            ? str_format("the JSON report is cut short at line %d%s", line,
                         in->met_nul ? ", by a NUL byte" : "")
            : str_format("the JSON is not valid at line %d: %s", line, problem.text);
    fail(in, cause);
}

// For a byte that cannot come next. `situation` is a short document that stops where this one has,
// so that jansson meets the same byte in the same state and says what is wrong with it.
static void fail_syntax(struct json_in *in, const char *situation) {
    parse(in, situation, 0);
    fail(in, "the JSON is not valid");
}

// Likewise for the key just parsed: jansson objects to a NUL in it, or else to its second use.
static void fail_key(struct json_in *in) {
    OWNED_TEXT *key = json_dumps(in->piece, JSON_ENCODE_ANY);
    if (!key)
        memory_exhausted();
    OWNED_TEXT *situation = str_format("{%s:0,%s", key, key);
    fail_syntax(in, situation);
}

// Takes what may come before the opening brace, and the brace.
static bool check_opening(FILE *stream, struct error *error) {
    enum { MAX_BLANKS = 4096 };
    int c = getc(stream);
    if (c == 0xff || c == 0xfe) {
        if (getc(stream) == (c ^ 1))
            return error_set(error, "the file is UTF-16; save the JSON report as UTF-8");
    } else if (c == 0xef && getc(stream) == 0xbb && getc(stream) == 0xbf) {
        c = getc(stream);
    }
    for (int i = 0; i < MAX_BLANKS && is_blank(c); i++)
        c = getc(stream);
    if (c != '{')
        return error_set(error, "not a tvmem ledger or JSON report");
    struct stat status;
    if (fileno(stream) >= 0 && fstat(fileno(stream), &status) == 0 &&
        (uint64_t)status.st_size > LARGEST_FILE)
        return error_set(error, TOO_LARGE);
    return true;
}

struct json_in *json_in_open(FILE *stream, struct error *error) {
    if (!check_opening(stream, error))
        return NULL;
    struct json_in *in = memory_alloc(1, sizeof *in);
    in->stream = stream;
    in->line = 1;
    in->offset = 1;
    in->is_first = true;
    allocated = 0;
    return in;
}

// Takes the comma before the next key or element. Failing that, takes the closing bracket.
static bool step(struct json_in *in, char closing, const char *situation_after_value) {
    bool is_first = in->is_first;
    in->is_first = false;
    if (accept(in, closing))
        return false;
    if (!is_first && !accept(in, ','))
        fail_syntax(in, situation_after_value);
    return !in->failed;
}

const char *json_in_next_key(struct json_in *in) {
    if (!step(in, '}', "{\"\":[]"))
        return NULL;
    if (peek(in) != '"')
        fail_syntax(in, "{\"\":[],");
    parse(in, "", JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL);
    if (in->failed)
        return NULL;
    const char *text = json_string_value(in->piece);
    struct numbered key = numbering_add_text(&in->keys, text);
    if (!key.is_new || strlen(text) != json_string_length(in->piece))
        fail_key(in);
    else if (!accept(in, ':'))
        fail_syntax(in, "{\"\"");
    return in->failed ? NULL : numbering_key(&in->keys, key.number);
}

bool json_in_enter_list(struct json_in *in) {
    in->is_first = accept(in, '[');
    return in->is_first;
}

bool json_in_next_element(struct json_in *in) {
    return step(in, ']', "[[]");
}

const json_t *json_in_value(struct json_in *in) {
    parse(in, "", JSON_DISABLE_EOF_CHECK);
    return in->failed ? NULL : in->piece;
}

bool json_in_close(struct json_in *in, struct error *error) {
    if (peek(in) != EOF)
        fail_syntax(in, "{}");
    bool failed = in->failed;
    if (failed)
        *error = in->error;
    json_decref(in->piece);
    numbering_free(&in->keys);
    free(in);
    return !failed;
}
