// Frames are read through one table of offsets for each minor version of CPython (64-bit, with the
// GIL), taken from its headers. _Py_DebugOffsets would not spare us the table, since its own
// members move with each minor version.
//
// At shutdown Python frees the frames of daemon threads, so shutdown is made to wait for any thread
// that is reading its own.
#include "preload/unwind/python.h"

#include "common/base/hash.h"
#include "common/os/loaded.h"
#include "common/os/os.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct layout {
    unsigned minor;
    int state_frame;  // in PyThreadState
    int cframe_frame; // -1 unless state_frame leads to a _PyCFrame first
    int frame_previous, frame_code, frame_instruction, frame_locals;
    int frame_owner; // -1 unless the interpreter inserts frames of its own
    int code_file, code_name, code_first_line, code_lines;
    int code_bytecode; // 0 where the frame holds an index instead of a pointer
    int ascii_data, compact_data;
};

static const struct layout layouts[] = {
    {10, 24, -1, 24, 32, 96, 352, -1, 104, 112, 40, 120, 0, 48, 72},
    {11, 56, 8, 48, 32, 56, 72, -1, 112, 120, 72, 136, 184, 48, 72},
    {12, 56, 0, 8, 0, 56, 72, 70, 112, 120, 68, 136, 192, 40, 56},
    {13, 72, -1, 8, 0, 56, 72, 70, 112, 120, 68, 136, 200, 40, 56},
    {14, 72, -1, 8, 0, 56, 80, 74, 112, 120, 68, 136, 208, 40, 56},
    {15, 72, -1, 8, 0, 56, 80, 74, 112, 120, 68, 136, 208, 40, 56},
};

// Offsets and constants that are the same in all those versions.
enum {
    OBJECT_TYPE = 8,
    OBJECT_LENGTH = 16,
    BYTES_DATA = 32,
    UNICODE_HASH = 24,
    UNICODE_STATE = 32,
    STATE_WIDTH_SHIFT = 2,
    STATE_COMPACT = 1 << 5,
    STATE_ASCII = 1 << 6,
    FIRST_INTERNAL_OWNER = 3,
    REFERENCE_TAGS = 3, // from 3.14, low bits of the pointer to the code
    INSTRUCTION_BYTES = 2,
};

static const struct layout *_Atomic layout;
static const void *code_type, *unicode_type;
static const Elf64_Phdr *interpreter;
static void *(*this_thread_state)(void);
static int (*is_finalizing)(void);
static THREAD_LOCAL pid_t thread_id;
static pid_t main_thread_id;

// The last chance to act before Python frees other threads' frames is an `atexit` function.
// Registering one needs the GIL, which the library never takes. So it queues a pending call, and
// the main thread registers the function between two bytecodes. None of this happens in a program
// that uses TVM only on its main thread.
//
// The pending call can interrupt the program anywhere, so it runs no Python code, which could raise
// or run the program's signal handlers. It imports nothing either: `atexit` is built in, and its C
// function is taken from the interpreter's table of built-in modules.

#define MAX_WAIT_NS NS_PER_SECOND

enum { METH_NOARGS = 4 };

// PyMethodDef, PyModuleDef and struct _inittab, which are part of the stable ABI.
struct method {
    const char *name;
    void *(*function)(void *, void *);
    int flags;
    const char *doc;
};

struct module_definition {
    void *head[8];
    struct method *methods;
};

struct builtin_module {
    const char *name;
    const struct module_definition *(*define)(void);
};

static struct {
    const struct builtin_module *const *builtin_modules;
    int (*add_pending_call)(int (*)(void *), void *);
    void *(*new_function)(struct method *, void *self, void *module);
    void *(*new_capsule)(void *pointer, const char *name, void (*destroy)(void *));
    void *(*call)(void *function, ...);
    void *(*from_bool)(long);
    void (*release)(void *);
    void (*clear_error)(void);
} api;

static atomic_bool atexit_requested, shutdown_begun;
static atomic_uint readers;

// Fills in `api`. False if the interpreter lacks one of the functions.
static bool find_api(const struct image *image) {
    api.builtin_modules = loaded_first("PyImport_Inittab", NULL);
    api.add_pending_call = image_symbol(image, "Py_AddPendingCall", NULL);
    api.new_function = image_symbol(image, "PyCFunction_NewEx", NULL);
    api.new_capsule = image_symbol(image, "PyCapsule_New", NULL);
    api.call = image_symbol(image, "PyObject_CallFunctionObjArgs", NULL);
    api.from_bool = image_symbol(image, "PyBool_FromLong", NULL);
    api.release = image_symbol(image, "Py_DecRef", NULL);
    api.clear_error = image_symbol(image, "PyErr_Clear", NULL);
    return api.builtin_modules && api.add_pending_call && api.new_function && api.new_capsule &&
           api.call && api.from_bool && api.release && api.clear_error;
}

static void *wait_for_readers(void *self, void *unused) {
    shutdown_begun = true;
    for (uint64_t start = os_now(); readers && os_now() - start < MAX_WAIT_NS;)
        os_pause();
    return api.from_bool(0);
}

// multiprocessing clears the atexit list in its children, so the function must be registered again.
static void note_dropped(void *capsule) {
    if (!shutdown_begun)
        atexit_requested = false;
}

static struct method *find_register(void) {
    const struct builtin_module *module = *api.builtin_modules;
    while (module->name && strcmp(module->name, "atexit") != 0)
        module++;
    struct method *method = module->name ? module->define()->methods : NULL;
    while (method && method->name && strcmp(method->name, "register") != 0)
        method++;
    return method && method->name ? method : NULL;
}

static int register_atexit(void *unused) {
    static struct method waiter = {"tvmem_wait_for_readers", wait_for_readers, METH_NOARGS, NULL};
    struct method *method = find_register();
    void *register_function = method ? api.new_function(method, NULL, NULL) : NULL;
    void *capsule = register_function ? api.new_capsule(&waiter, NULL, note_dropped) : NULL;
    void *function = capsule ? api.new_function(&waiter, capsule, NULL) : NULL;
    void *result = function ? api.call(register_function, function, NULL) : NULL;
    if (!result) {
        shutdown_begun = true; // other threads do without Python lines
        api.clear_error();
    }
    api.release(result);
    api.release(function);
    api.release(capsule);
    api.release(register_function);
    return 0;
}

// Call before reading frames off the main thread. Returns false once shutdown has begun. Otherwise
// shutdown waits for release_shutdown.
static bool hold_shutdown(void) {
    if (UNLIKELY(!atexit_requested) && !shutdown_begun &&
        !atomic_exchange(&atexit_requested, true) &&
        api.add_pending_call(register_atexit, NULL) != 0) {
        atexit_requested = false;
        return false;
    }
    readers++;
    if (!shutdown_begun)
        return true;
    readers--;
    return false;
}

static void release_shutdown(void) {
    readers--;
}

void python_after_fork_in_child(void) {
    readers = 0;
}

static const struct layout *layout_for(const struct image *image, const char *version) {
    char *rest;
    if (strncmp(version, "3.", 2) != 0)
        return NULL;
    unsigned long minor = strtoul(version + 2, &rest, 10);
    rest += strspn(rest, ".0123456789");
    bool prerelease = *rest == 'a' || *rest == 'b';
    // Until 3.13, a build that traces references has a longer object header.
    bool traces = minor < 13 && image_symbol(image, "_Py_ForgetReference", NULL);
    if (prerelease || traces || strstr(version, "free-threading"))
        return NULL;
    for (size_t i = 0; i < COUNT_OF(layouts); i++)
        if (layouts[i].minor == minor)
            return &layouts[i];
    return NULL;
}

enum python_support python_start(char *version, size_t size) {
    struct image image;
    const char *(*get_version)(void) = loaded_first("Py_GetVersion", &image);
    if (!get_version)
        return PYTHON_ABSENT;
    const char *full = get_version();
    snprintf(version, size, "%.*s%s", (int)strcspn(full, " "), full,
             strstr(full, "free-threading") ? " (free-threaded)" : "");
    is_finalizing = image_symbol(&image, "Py_IsFinalizing", NULL);
    if (!is_finalizing)
        is_finalizing = image_symbol(&image, "_Py_IsFinalizing", NULL);
    // A program that embeds Python may have copy relocations of these, and the copies are in use.
    code_type = loaded_first("PyCode_Type", NULL);
    unicode_type = loaded_first("PyUnicode_Type", NULL);
    this_thread_state = image_symbol(&image, "PyGILState_GetThisThreadState", NULL);
    const struct layout *found = layout_for(&image, full);
    if (!found || !is_finalizing || !code_type || !unicode_type || !this_thread_state ||
        !find_api(&image))
        return PYTHON_UNKNOWN;
    interpreter = image.headers;
    main_thread_id = getpid();
    layout = found;
    return PYTHON_KNOWN;
}

bool python_is_interpreter(const struct image *image) {
    return layout && image->headers == interpreter;
}

bool python_exiting(void) {
    return is_finalizing && is_finalizing();
}

bool python_found(void) {
    return layout != NULL;
}

unsigned python_minor_version(void) {
    return layout ? layout->minor : 0;
}

static const char *pointer_at(const void *object, int offset) {
    return *(const char *const *)((const char *)object + offset);
}

static int32_t int_at(const void *object, int offset) {
    return *(const int32_t *)((const char *)object + offset);
}

static const char no_text[] = "?";

static struct python_text text_of(const struct layout *at, const char *string) {
    int32_t state = string && pointer_at(string, OBJECT_TYPE) == unicode_type
                        ? int_at(string, UNICODE_STATE)
                        : 0;
    if (!(state & STATE_COMPACT))
        return (struct python_text){no_text, 1, 1};
    return (struct python_text){string + (state & STATE_ASCII ? at->ascii_data : at->compact_data),
                                (size_t)pointer_at(string, OBJECT_LENGTH),
                                (size_t)(state >> STATE_WIDTH_SHIFT & 7)};
}

bool python_text_of(const void *object, struct python_text *text) {
    *text = text_of(layout, object);
    return text->data != no_text;
}

// 3.10: pairs of (bytes of code, change of line).
static int32_t line_from_pairs(const uint8_t *entry, const uint8_t *end, int32_t line,
                               ptrdiff_t offset) {
    enum { NO_LINE = -128 };
    for (; entry + 1 < end && offset >= 0; entry += 2) {
        line += (int8_t)entry[1] == NO_LINE ? 0 : (int8_t)entry[1];
        offset -= entry[0];
    }
    return line;
}

static int32_t signed_varint(const uint8_t *byte, const uint8_t *end) {
    uint32_t value = 0;
    for (unsigned shift = 0; byte < end && shift < 32; shift += 6, byte++) {
        value |= (uint32_t)(*byte & 63) << shift;
        if (!(*byte & 64))
            break;
    }
    return value & 1 ? -(int32_t)(value >> 1) : (int32_t)(value >> 1);
}

// From 3.11: each entry starts with the only byte in it whose top bit is set.
static int32_t line_from_locations(const uint8_t *entry, const uint8_t *end, int32_t line,
                                   ptrdiff_t offset) {
    enum { SAME_LINE = 10, TWO_LINES_ON = 12, NO_COLUMNS = 13, LONG_FORM = 14 };
    for (; entry < end && offset >= 0; entry++) {
        if (!(*entry & 0x80))
            continue;
        int form = *entry >> 3 & 15;
        if (form >= SAME_LINE && form <= TWO_LINES_ON)
            line += form - SAME_LINE;
        else if (form == NO_COLUMNS || form == LONG_FORM)
            line += signed_varint(entry + 1, end);
        offset -= (ptrdiff_t)((*entry & 7) + 1) * INSTRUCTION_BYTES;
    }
    return line;
}

// The frame's position in its bytecode, in bytes.
static ptrdiff_t offset_of(const struct layout *at, const char *frame, const char *code) {
    return at->code_bytecode ? pointer_at(frame, at->frame_instruction) - (code + at->code_bytecode)
                             : (ptrdiff_t)int_at(frame, at->frame_instruction) * INSTRUCTION_BYTES;
}

static uint32_t line_of(const struct layout *at, const char *frame, const char *code) {
    const char *table = pointer_at(code, at->code_lines);
    const uint8_t *start = (const uint8_t *)table + BYTES_DATA;
    const uint8_t *end = start + (size_t)pointer_at(table, OBJECT_LENGTH);
    return (uint32_t)(at->code_bytecode ? line_from_locations : line_from_pairs)(
        start, end, int_at(code, at->code_first_line), offset_of(at, frame, code));
}

// Returns whether the frame counts toward the maximum.
typedef bool frame_reader(const struct layout *, const char *frame, const char *code,
                          void *context);

static inline void read_frames(unsigned max, frame_reader *read, void *context) {
    const struct layout *at = layout;
    const void *state = is_finalizing() ? NULL : this_thread_state();
    if (UNLIKELY(!thread_id))
        thread_id = gettid();
    bool is_main = thread_id == main_thread_id;
    if (!state || (!is_main && !hold_shutdown()))
        return;
    const char *frame = is_finalizing() ? NULL : pointer_at(state, at->state_frame);
    if (frame && at->cframe_frame >= 0)
        frame = pointer_at(frame, at->cframe_frame);
    for (; frame && max; frame = pointer_at(frame, at->frame_previous)) {
        if (at->frame_owner >= 0 && frame[at->frame_owner] >= FIRST_INTERNAL_OWNER)
            continue;
        const char *code = (const char *)((uintptr_t)pointer_at(frame, at->frame_code) &
                                          ~(uintptr_t)REFERENCE_TAGS);
        if (code && pointer_at(code, OBJECT_TYPE) == code_type)
            max -= read(at, frame, code, context);
    }
    if (!is_main)
        release_shutdown();
}

struct visitor {
    void (*visit)(const struct python_frame *, void *);
    void *context;
};

static bool visit_frame(const struct layout *at, const char *frame, const char *code,
                        void *context) {
    const struct visitor *visitor = context;
    struct python_frame found = {text_of(at, pointer_at(code, at->code_file)),
                                 text_of(at, pointer_at(code, at->code_name)),
                                 line_of(at, frame, code), frame + at->frame_locals};
    if (found.line) // 0 in the interpreter's own frames, as between a class and its __init__
        visitor->visit(&found, visitor->context);
    return found.line != 0;
}

NOINLINE void python_walk(unsigned max, void (*visit)(const struct python_frame *, void *),
                          void *context) {
    read_frames(max, visit_frame, &(struct visitor){visit, context});
}

// Uses the hash that Python caches in a string, if it has one.
static uint64_t digest_of_text(const struct layout *at, const char *string) {
    struct python_text text = text_of(at, string);
    intptr_t kept = text.data == no_text ? -1 : (intptr_t)pointer_at(string, UNICODE_HASH);
    return kept != -1 ? (uint64_t)kept : hash_bytes(0, text.data, text.length * text.width);
}

// A long line table is hashed by its address, its length and its two ends. So new code can get the
// line of freed code if it has the same address, file, name and first line, and nearly the same
// table.
static uint64_t digest_of_lines(const char *table) {
    enum { END_BYTES = 32, MAX_READ = 4 * END_BYTES };
    const char *bytes = table + BYTES_DATA;
    size_t length = (size_t)pointer_at(table, OBJECT_LENGTH);
    if (length <= MAX_READ)
        return hash_bytes(0, bytes, length);
    return hash_bytes(hash_word(length, (uintptr_t)table), bytes, END_BYTES) +
           hash_bytes(0, bytes + length - END_BYTES, END_BYTES);
}

struct digest {
    uint64_t sum;
    const char *file; // of the last frame, which the next one often shares
    uint64_t of_file;
};

// Hashes the code's content, because Python reuses the addresses of code objects.
static bool digest_frame(const struct layout *at, const char *frame, const char *code,
                         void *context) {
    struct digest *digest = context;
    if (digest->file != pointer_at(code, at->code_file)) {
        digest->file = pointer_at(code, at->code_file);
        digest->of_file = digest_of_text(at, digest->file);
    }
    uint64_t first_line = (uint32_t)int_at(code, at->code_first_line);
    uint64_t place = hash_word(digest_of_lines(pointer_at(code, at->code_lines)),
                               first_line << 32 | (uint32_t)offset_of(at, frame, code));
    uint64_t names = 3 * digest->of_file + digest_of_text(at, pointer_at(code, at->code_name));
    digest->sum = hash_word(digest->sum, place + names);
    return first_line != 0;
}

NOINLINE uint64_t python_digest(unsigned max) {
    struct digest digest = {0};
    read_frames(max, digest_frame, &digest);
    return digest.sum;
}

size_t python_encode(const struct python_text *text, char *out, size_t size) {
    static const uint8_t lead[] = {0, 0xc0, 0xe0, 0xf0};
    size_t used = 0;
    for (size_t i = 0; i < text->length && used + sizeof lead <= size; i++) {
        uint32_t c = 0;
        memcpy(&c, (const char *)text->data + i * text->width, text->width);
        if (c >= 0xdc80 && c <= 0xdcff) { // how Python carries a path's bytes that are not UTF-8
            out[used++] = (char)c;
            continue;
        }
        unsigned more = (c >= 0x80) + (c >= 0x800) + (c >= 0x10000);
        out[used++] = (char)(lead[more] | c >> 6 * more);
        while (more--)
            out[used++] = (char)(0x80 | (c >> 6 * more & 0x3f));
    }
    return used;
}
