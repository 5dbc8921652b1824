// Python's stack shows whether an import of TVM is under way.
#include "preload/rss/compiler.h"

#include "common/os/lock.h"
#include "ledger/write/intern.h"
#include "ledger/write/writer.h"
#include "preload/stats/snapshots.h"
#include "preload/unwind/python.h"
#include "preload/unwind/stack.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#define COMPILER_FILE "libtvm_compiler.so"
#define RUNTIME_PREFIX "libtvm_runtime_"

enum { DEEPEST_IMPORT = 512 };

atomic_uintptr_t compiler_start, compiler_size;

static bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

// `end` must be ASCII, and no longer than a file's name.
static bool ends_with(struct python_text text, const char *end) {
    char tail[64];
    size_t length = strlen(end);
    if (text.length < length)
        return false;
    text.data = (const char *)text.data + (text.length - length) * text.width;
    text.length = length;
    return python_encode(&text, tail, sizeof tail) == length && memcmp(tail, end, length) == 0;
}

static void find_import(const struct python_frame *frame, void *found) {
    *(bool *)found |=
        ends_with(frame->function, "<module>") && ends_with(frame->file, "/tvm/__init__.py");
}

// The library's constructors allocate very often, all from one Python stack, so its hash is cached.
static bool is_importing(void) {
    static _Atomic uint64_t known;
    uint64_t digest = python_found() ? python_digest(DEEPEST_IMPORT) : 0;
    if (!digest || digest == known)
        return digest != 0;
    bool found = false;
    python_walk(DEEPEST_IMPORT, find_import, &found);
    if (found)
        known = digest;
    return found;
}

static void note_import(const struct image *image) {
    uintptr_t start;
    uintptr_t end;
    image_span(image, &start, &end);
    ledger_ref stack = stack_python();
    lock_take();
    snapshots_set_compiler((struct ledger_compiler){
        .size = end - start, .python_stack = stack == INTERN_NO_ROOM ? 0 : stack});
    lock_drop();
    compiler_start = start;
    compiler_size = end - start;
}

static void note_need(void) {
    lock_take();
    struct ledger_compiler compiler = snapshots_compiler();
    compiler.is_needed = true;
    snapshots_set_compiler(compiler);
    lock_drop();
    compiler_size = 0;
}

static void note_runtime(const char *file) {
    enum ledger_runtime runtime = 0;
    while (runtime < RUNTIME_COUNT && strcmp(file, ledger_runtime_file(runtime)) != 0)
        runtime++;
    if (runtime == RUNTIME_COUNT) { // the advice could not name this library
        note_need();
        return;
    }
    lock_take();
    struct ledger_compiler compiler = snapshots_compiler();
    compiler.runtimes |= 1U << runtime;
    snapshots_set_compiler(compiler);
    lock_drop();
}

static bool links_to_compiler(const struct image *image) {
    const char *needed;
    for (size_t i = 0; (needed = image_needed(image, i)); i++)
        if (strcmp(basename(needed), COMPILER_FILE) == 0)
            return true;
    return false;
}

void compiler_note_library(const struct image *image) {
    const char *file = basename(image->path);
    if (!compiler_start && strcmp(file, COMPILER_FILE) == 0 && is_importing())
        note_import(image);
    else if (compiler_size && starts_with(file, RUNTIME_PREFIX) && is_importing())
        note_runtime(file);
    else if (compiler_size && links_to_compiler(image))
        note_need();
}

// This may be inside any lock of the program's, so it does not wait for a fork.
static void try_note_need(void) {
    if (ledger_pid() != getpid() || !fork_barrier_try_enter())
        return;
    note_need();
    fork_barrier_leave();
}

void compiler_note_malloc(void) {
    int saved = errno;
    if (!python_exiting() && !is_importing())
        try_note_need();
    errno = saved;
}

void compiler_note_lookup(const char *name) {
    if (compiler_size && (starts_with(name, "relax.") || starts_with(name, "vm.builtin.debug_")))
        try_note_need();
}
