// Python's frames take the place of everything from the interpreter's innermost frame to its
// outermost one. Native frames beyond that belong to a program that embeds Python, and stay.
#include "tool/symbols/stacks.h"

#include "tool/model/memory.h"
#include "tool/model/str.h"
#include "tool/symbols/plumbing.h"

#include <stdlib.h>
#include <string.h>

struct stacks {
    const struct ledger_contents *ledger;
    struct symbols *symbols;
    struct report *report;
    struct region region;

    // Each stored frame is resolved once. It gives several frames where calls were inlined.
    struct numbering stored_frames;
    struct {
        LIST_OF(struct report_frames);
    } resolved; // by number in `stored_frames`

    struct numbering warned_paths;
    struct report_frames result;
};

struct stacks *stacks_open(const struct ledger_contents *ledger, struct symbols *symbols,
                           struct report *report) {
    struct stacks *stacks = memory_alloc(1, sizeof *stacks);
    *stacks = (struct stacks){.ledger = ledger, .symbols = symbols, .report = report};
    return stacks;
}

void stacks_close(struct stacks *stacks) {
    numbering_free(&stacks->stored_frames);
    numbering_free(&stacks->warned_paths);
    region_free(&stacks->region);
    free(stacks);
}

static void warn(struct stacks *stacks, const char *path, enum module_state state) {
    enum { MAX_WARNINGS = 3 };
    static const char *const causes[] = {
        [MODULE_MISSING] = "the file cannot be read; --sysroot finds a copy elsewhere",
        [MODULE_CHANGED] = "the file has changed since the run",
        [MODULE_OTHER_COPY] = "the file in the sysroot is of another build"};
    if (state == MODULE_READ || numbering_count(&stacks->warned_paths) == MAX_WARNINGS ||
        !numbering_add_text(&stacks->warned_paths, path).is_new)
        return;
    OWNED_TEXT *warning = str_format("frames in %s have no names: %s", path, causes[state]);
    report_add_text(stacks->report, &stacks->report->warnings, warning);
}

// Puts the frame into the report, and onto the newest list in `resolved`.
static void add_resolved(const struct report_frame *found, void *context) {
    struct stacks *stacks = context;
    struct report *report = stacks->report;
    struct report_frame frame;
    memset(&frame, 0, sizeof frame); // frames are compared as bytes, padding included
    frame.function = report_share_text(report, found->function);
    frame.file = report_share_text(report, found->file);
    frame.module = report_share_text(report, found->module);
    frame.line = found->line & INT32_MAX;
    frame.offset = min_u64(found->offset, INT64_MAX);
    frame.python = found->python;
    frame.plumbing = plumbing_is_frame(&frame);
    struct report_frames *frames = &stacks->resolved.items[stacks->resolved.count - 1];
    *LIST_ADD(&stacks->region, frames) = report_share(report, &frame, sizeof frame);
}

static void resolve(struct stacks *stacks, const struct ledger_frame *stored) {
    const struct ledger_contents *ledger = stacks->ledger;
    LIST_ADD(&stacks->region, &stacks->resolved);
    if (stored->function) {
        add_resolved(&(struct report_frame){.function = contents_text(ledger, stored->function),
                                            .file = contents_text(ledger, stored->source),
                                            .line = stored->position,
                                            .python = true},
                     stacks);
    } else if (stored->source) {
        const struct ledger_module *module = contents_module(ledger, stored->source);
        const char *path = contents_text(ledger, module->path);
        warn(
            stacks, path,
            symbols_resolve(stacks->symbols, path, module, stored->position, add_resolved, stacks));
    } else {
        add_resolved(&(struct report_frame){0}, stacks);
    }
}

// Appends what the stack's frames from `begin` up to `end` resolve to.
static void append(struct stacks *stacks, struct ledger_stack stack, size_t begin, size_t end) {
    for (size_t i = begin; i < end; i++) {
        const struct ledger_frame *stored = &stack.frames[i];
        struct numbered place = numbering_add(&stacks->stored_frames, stored, sizeof *stored);
        if (place.is_new)
            resolve(stacks, stored);
        const struct report_frames *frames = &stacks->resolved.items[place.number];
        LIST_APPEND(&stacks->region, &stacks->result, frames->items, frames->count);
    }
}

static bool in_interpreter(const struct ledger_contents *ledger, const struct ledger_frame *frame) {
    return !frame->function && frame->source &&
           contents_module(ledger, frame->source)->is_interpreter;
}

const struct report_frames *stacks_frames(struct stacks *stacks,
                                          const struct ledger_site_key *key) {
    const struct ledger_contents *ledger = stacks->ledger;
    struct ledger_stack native = contents_stack(ledger, key->native_stack);
    struct ledger_stack python = contents_stack(ledger, key->python_stack);
    size_t inner_end = native.count;
    size_t outer_begin = native.count;
    for (size_t i = 0; key->python_stack && i < native.count; i++) {
        if (in_interpreter(ledger, &native.frames[i])) {
            inner_end = min_u64(inner_end, i);
            outer_begin = i + 1;
        }
    }
    stacks->result.count = 0;
    append(stacks, native, 0, inner_end);
    append(stacks, python, 0, python.count);
    // In a truncated stack, the last interpreter frame may not be the outermost one.
    if (native.count < ledger->header.frames)
        append(stacks, native, outer_begin, native.count);
    return &stacks->result;
}
