// jansson parses and prints. This file adds size limits, error messages and the line layout.
#include "tool/formats/json/json_text.h"

#include "tool/model/memory.h"
#include "tool/model/str.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define MAX_FILE_BYTES (512 * MIB)
#define TOO_LARGE "the file is too large for a JSON report (over 512 MiB)"

// A limit on what jansson allocates, for the bytes that it has parsed so far. A report takes under
// 12 times its size, and a file of nothing but brackets 40 to 70 times.
#define BASE_BUDGET (16 * MIB)
enum { BUDGET_PER_BYTE = 24 };

// With more digits, 0.1 would print as 0.10000000000000001.
#define PRINT_FLAGS (JSON_ENSURE_ASCII | JSON_ENCODE_ANY | JSON_REAL_PRECISION(15))

static uint64_t allocated; // by jansson, whose allocator hook takes no context

// jansson does not survive every failed allocation.
static void *allocate(size_t size) {
    allocated += size;
    return memory_resize(NULL, size, 1);
}

__attribute__((constructor)) static void set_allocator(void) {
    json_set_alloc_funcs(allocate, free);
}

struct input {
    char *bytes; // followed by a NUL
    size_t size;
    size_t position, end; // of the parser; the end is at the first NUL
    bool over_budget;
};

// Reads until the input has `size` bytes, or the stream ends.
static bool read_up_to(struct input *input, FILE *stream, size_t size, struct error *error) {
    input->bytes = memory_resize(input->bytes, size + 1, 1);
    input->size += fread(input->bytes + input->size, 1, size - input->size, stream);
    input->bytes[input->size] = '\0';
    return !ferror(stream) || error_set(error, "%s", strerror(errno));
}

// Also steps over a UTF-8 BOM.
static bool check_opening(struct input *input, struct error *error) {
    if (str_starts_with_any(input->bytes, STR_LIST("\xff\xfe", "\xfe\xff")))
        return error_set(error, "the file is UTF-16; save the JSON report as UTF-8");
    if (str_starts_with_any(input->bytes, STR_LIST("\xef\xbb\xbf")))
        input->position = 3;
    const char *text = input->bytes + input->position;
    return text[strspn(text, " \t\r\n")] == '{' ||
           error_set(error, "not a tvmem ledger or JSON report");
}

// All is read before any is parsed, so that a pipe past the limit is refused quickly.
static bool read_input(struct input *input, FILE *stream, struct error *error) {
    if (!read_up_to(input, stream, 8 * KIB, error) || !check_opening(input, error))
        return false;
    struct stat status;
    if (fileno(stream) >= 0 && fstat(fileno(stream), &status) == 0 &&
        (uint64_t)status.st_size > MAX_FILE_BYTES)
        return error_set(error, TOO_LARGE);
    while (!feof(stream) && input->size <= MAX_FILE_BYTES)
        if (!read_up_to(input, stream, min_u64(2 * input->size, MAX_FILE_BYTES + 1), error))
            return false;
    return input->size <= MAX_FILE_BYTES || error_set(error, TOO_LARGE);
}

static size_t feed_parser(void *buffer, size_t size, void *context) {
    struct input *input = context;
    input->over_budget |= allocated > BASE_BUDGET + BUDGET_PER_BYTE * input->position;
    size = input->over_budget ? 0 : min_u64(size, input->end - input->position);
    memcpy(buffer, input->bytes + input->position, size);
    input->position += size;
    return size;
}

// A cut in the middle of a word or number looks like an invalid token at the very end.
static bool is_cut_short(const struct input *input, const json_error_t *problem) {
    return json_error_code(problem) == json_error_premature_end_of_input ||
           (json_error_code(problem) == json_error_invalid_syntax &&
            (size_t)problem->position >= input->end && strstr(problem->text, "invalid token"));
}

static json_t *parse_input(struct input *input, struct error *error) {
    input->end = strlen(input->bytes);
    bool has_nul = input->end < input->size;
    allocated = 0;
    json_error_t problem;
    json_t *root = json_load_callback(feed_parser, input, JSON_REJECT_DUPLICATES, &problem);
    if (input->over_budget)
        error_set(error, "the JSON is too large or too finely divided to be a tvmem report");
    else if (!root && is_cut_short(input, &problem))
        error_set(error, "the JSON report is cut short at line %d%s", problem.line,
                  has_nul ? ", by a NUL byte" : "");
    else if (!root && json_error_code(&problem) == json_error_null_character)
        error_set(error, "the JSON report has \\u0000 in a string at line %d", problem.line);
    else if (!root)
        error_set(error, "the JSON is not valid at line %d: %s", problem.line, problem.text);
    else if (has_nul)
        error_set(error, "the JSON is not valid: it has NUL bytes");
    else
        return root;
    json_decref(root);
    return NULL;
}

json_t *json_text_parse(FILE *stream, struct error *error) {
    struct input input = {0};
    json_t *root = read_input(&input, stream, error) ? parse_input(&input, error) : NULL;
    free(input.bytes);
    return root;
}

struct output {
    FILE *stream;
    char unsafe; // a character to escape, which jansson would print as it is
};

static int put_escaped(const char *text, size_t size, void *context) {
    const struct output *output = context;
    for (size_t i = 0; i < size; i++) {
        if (text[i] == output->unsafe)
            fprintf(output->stream, "\\u%04x", text[i]);
        else
            putc_unlocked(text[i], output->stream);
    }
    return 0;
}

static void print_value(FILE *stream, const char *prefix, const json_t *value) {
    fputs(prefix, stream);
    json_dump_callback(value, put_escaped, &(struct output){stream, '\x7f'}, PRINT_FLAGS);
}

void json_text_print(FILE *stream, json_t *object) {
    const char *prefix = "\n  ";
    const char *key;
    json_t *value;
    fputc('{', stream);
    json_object_foreach(object, key, value) {
        json_auto_t *name = json_string(key);
        print_value(stream, prefix, name);
        prefix = ",\n  ";
        for (size_t i = 0; i < json_array_size(value); i++)
            print_value(stream, i ? ",\n    " : ": [\n    ", json_array_get(value, i));
        if (json_array_size(value))
            fputs("\n  ]", stream);
        else
            print_value(stream, ": ", value);
    }
    fputs("\n}\n", stream);
    json_decref(object);
}

void json_text_print_for_html(FILE *stream, json_t *object) {
    json_dump_callback(object, put_escaped, &(struct output){stream, '<'},
                       PRINT_FLAGS | JSON_COMPACT);
    json_decref(object);
}
