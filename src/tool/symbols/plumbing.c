// Rules by name and by path. Those for TVM's own code are in tool/model/tvm_names.c.
#include "tool/symbols/plumbing.h"

#include "tool/model/names.h"
#include "tool/model/str.h"
#include "tool/model/tvm_names.h"

#include <inttypes.h>
#include <string.h>

static bool is_system_code(const char *module, const char *function, const char *file) {
    return strcmp(function, "_start") == 0 ||
           str_starts_with_any(function, STR_LIST("std::", "__gnu_cxx::", "__libc_")) ||
           str_starts_with_any(basename(module), STR_LIST("libc.so", "libstdc++.so", "libffi.so",
                                                          "_ctypes.", "ld-linux")) ||
           str_contains_any(file, STR_LIST("/include/c++/"));
}

bool plumbing_is_frame(const struct report_frame *frame) {
    if (frame->python)
        return tvm_names_is_python_file(frame->file) ||
               str_contains_any(frame->file, STR_LIST("<frozen "));
    if (!frame->module)
        return true;
    OWNED_TEXT *function = names_function(frame);
    return tvm_names_is_runtime(frame->module, function, frame->file) ||
           tvm_names_is_kernel_glue(function) ||
           is_system_code(frame->module, function, frame->file);
}

// How well a frame would tell the user where to look.
enum usefulness { NO_FRAME, ONLY_A_MODULE, A_FUNCTION, A_LIBRARYS_LINE, THE_USERS_LINE };

static enum usefulness usefulness_of(const struct report_frame *frame) {
    if (!frame->file)
        return frame->function ? A_FUNCTION : ONLY_A_MODULE;
    bool in_library = str_contains_any(
        frame->file, STR_LIST("/site-packages/", "/dist-packages/", "/lib/python3"));
    return in_library ? A_LIBRARYS_LINE : THE_USERS_LINE;
}

static const struct report_frame *user_frame(const struct report_frames *frames, bool python) {
    const struct report_frame *best = NULL;
    enum usefulness best_usefulness = NO_FRAME;
    for (size_t i = 0; i < frames->count && best_usefulness < THE_USERS_LINE; i++) {
        const struct report_frame *frame = frames->items[i];
        if (frame->plumbing || (python && !frame->python))
            continue;
        enum usefulness usefulness = usefulness_of(frame);
        if (usefulness > best_usefulness) {
            best = frame;
            best_usefulness = usefulness;
        }
    }
    return best;
}

const char *plumbing_location(const struct report_frames *frames, struct report *report) {
    const struct report_frame *frame = user_frame(frames, false);
    OWNED_TEXT *location = frame ? names_frame(frame) : NULL;
    return report_share_text(report, location);
}

const struct report_frame *plumbing_python_frame(const struct report_frames *frames) {
    return user_frame(frames, true);
}

const char *plumbing_python_line(const struct report_frames *frames, struct report *report) {
    const struct report_frame *frame = plumbing_python_frame(frames);
    OWNED_TEXT *line = frame ? str_format("%s:%" PRIu64, frame->file, frame->line) : NULL;
    return report_share_text(report, line);
}

static bool is_tvm_code(const struct report_frame *frame) {
    OWNED_TEXT *function = names_function(frame);
    return tvm_names_is_runtime(str_or(frame->module, ""), function, frame->file);
}

char *plumbing_operator(const struct report_frames *frames) {
    const struct report_frame *called = NULL;
    for (size_t i = 0; i < frames->count; i++) {
        const struct report_frame *frame = frames->items[i];
        char *kernel = tvm_names_kernel(str_or(frame->function, ""));
        if (kernel)
            return kernel;
        if (!is_tvm_code(frame)) {
            called = frame;
        } else if (called) {
            // Before 0.22 an entry point has no prefix: it is the C function that TVM called.
            bool is_c = called->function && !called->python && !strchr(called->function, '(');
            return is_c ? str_copy(called->function) : NULL;
        }
    }
    return NULL;
}
