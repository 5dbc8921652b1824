// Rules by name and by path.
#include "report/plumbing.h"

#include "report/names.h"

#include <string.h>

static bool starts_with_any(const char *name, const char *const *prefixes) {
    for (; name && *prefixes; prefixes++)
        if (strncmp(name, *prefixes, strlen(*prefixes)) == 0)
            return true;
    return false;
}

static bool contains_any(const char *name, const char *const *parts) {
    for (; name && *parts; parts++)
        if (strstr(name, *parts))
            return true;
    return false;
}

#define LIST(...) ((const char *const[]){__VA_ARGS__, NULL})
#define KERNEL_BODY "_compute_"
#define KERNEL_ENTRY "__tvm_ffi_"

static bool is_tvm_code(const json_t *frame) {
    const char *module = text_or(frame, "module", "");
    OWNED_TEXT *function = names_function(frame);
    return starts_with_any(basename(module),
                           LIST("libtvm.", "libtvm_runtime", "libtvm_ffi", "libtvm_compiler")) ||
           strstr(module, "/tvm_ffi/") ||
           starts_with_any(function, LIST("tvm::", "TVMBackend", "TVMFFI", "TVMArray", "TVMDevice",
                                          "TVMFunc")) ||
           contains_any(text(frame, "file"), LIST("/include/tvm/", "/tvm/src/runtime/"));
}

static size_t body_name_length(const char *function) {
    size_t length = strlen(function);
    size_t suffix = strlen(KERNEL_BODY);
    return length > suffix && strcmp(function + length - suffix, KERNEL_BODY) == 0 ? length - suffix
                                                                                   : 0;
}

bool plumbing_is_frame(const json_t *frame) {
    if (flag(frame, "python"))
        return contains_any(text(frame, "file"),
                            LIST("-packages/tvm/", "/python/tvm/", "/tvm_ffi/", "<frozen "));
    const char *module = text(frame, "module");
    OWNED_TEXT *function = names_function(frame);
    return !module || is_tvm_code(frame) || body_name_length(function) ||
           strcmp(function, "_start") == 0 ||
           starts_with_any(function, LIST("__tvm_", "std::", "__gnu_cxx::", "__libc_")) ||
           starts_with_any(basename(module),
                           LIST("libc.so", "libstdc++.so", "libffi.so", "_ctypes.", "ld-linux")) ||
           contains_any(text(frame, "file"), LIST("/include/c++/"));
}

const json_t *plumbing_user_frame(const json_t *frames, bool python) {
    const json_t *best = NULL;
    int best_rank = 0;
    EACH(frame, frames) {
        if (flag(frame, "plumbing") || (python && !flag(frame, "python")))
            continue;
        const char *file = text(frame, "file");
        bool library =
            contains_any(file, LIST("/site-packages/", "/dist-packages/", "/lib/python3"));
        int rank = file && !library ? 4 : file ? 3 : text(frame, "function") ? 2 : 1;
        if (rank > best_rank) {
            best = frame;
            best_rank = rank;
        }
    }
    return best;
}

char *plumbing_operator(const json_t *frames) {
    const json_t *previous = NULL;
    EACH(frame, frames) {
        const char *function = text_or(frame, "function", "");
        if (body_name_length(function))
            return model_format("%.*s", (int)body_name_length(function), function);
        if (starts_with_any(function, LIST(KERNEL_ENTRY)))
            return model_format("%s", function + strlen(KERNEL_ENTRY));
        if (starts_with_any(function, LIST("fused_", "tvmgen_")))
            return model_format("%s", function);
        if (!is_tvm_code(frame)) {
            previous = frame;
        } else if (previous) {
            // Before 0.22 an entry point has no prefix: it is the C function that TVM called.
            const char *called = text(previous, "function");
            return called && !flag(previous, "python") && !strchr(called, '(')
                       ? model_format("%s", called)
                       : NULL;
        }
    }
    return NULL;
}
