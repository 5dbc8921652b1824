// Python's frames take the place of everything from the interpreter's innermost frame to its
// outermost one. Native frames beyond that belong to a program that embeds Python, and stay.
#include "report/stacks.h"

#include "report/plumbing.h"

#include <stdlib.h>
#include <string.h>

struct stacks stacks_open(const struct ledger_contents *ledger, struct symbols *symbols,
                          json_t *warnings) {
    return (struct stacks){ledger, symbols, warnings, json_object(), json_object(), json_object()};
}

void stacks_close(struct stacks *stacks) {
    json_decref(stacks->resolved);
    json_decref(stacks->distinct);
    json_decref(stacks->warned);
}

static void warn(struct stacks *stacks, const char *path, enum module_state state) {
    enum { MOST_WARNINGS = 3 };
    if (state == MODULE_READ || json_object_get(stacks->warned, path) ||
        json_object_size(stacks->warned) == MOST_WARNINGS)
        return;
    json_object_set_new_nocheck(stacks->warned, path, json_true());
    OWNED_TEXT *warning =
        model_format("frames in %s have no names: the file %s", path,
                     state == MODULE_MISSING ? "cannot be read" : "has changed since the run");
    json_array_append_new(stacks->warnings, model_text(warning));
}

static void resolve(struct stacks *stacks, const struct ledger_frame *stored, json_t *frames) {
    const struct ledger_contents *ledger = stacks->ledger;
    if (stored->function) {
        json_t *frame =
            symbols_add_frame(frames, contents_text(ledger, stored->function),
                              contents_text(ledger, stored->source), stored->position, NULL);
        set_flag(frame, "python", true);
    } else if (stored->source) {
        const struct ledger_module *module = contents_module(ledger, stored->source);
        const char *path = contents_text(ledger, module->path);
        warn(stacks, path,
             symbols_resolve(stacks->symbols, path, module, stored->position, frames));
    } else {
        symbols_add_frame(frames, NULL, NULL, 0, NULL);
    }
}

static void append(struct stacks *stacks, const struct ledger_frame *stored, json_t *frames) {
    json_t *known = json_object_getn(stacks->resolved, (const char *)stored, sizeof *stored);
    if (!known) {
        OWNED_JSON *fresh = json_array();
        resolve(stacks, stored, fresh);
        known = json_array();
        json_object_setn_new_nocheck(stacks->resolved, (const char *)stored, sizeof *stored, known);
        EACH(frame, fresh) {
            if (plumbing_is_frame(frame))
                set_flag(frame, "plumbing", true);
            OWNED_TEXT *content = json_dumps(frame, JSON_COMPACT);
            if (!json_object_get(stacks->distinct, content))
                json_object_set(stacks->distinct, content, frame);
            json_array_append(known, json_object_get(stacks->distinct, content));
        }
    }
    json_array_extend(frames, known);
}

struct span {
    const struct ledger_frame *begin, *end;
};

static struct span span_of(const struct ledger_contents *ledger, ledger_ref stack) {
    struct ledger_stack stored = contents_stack(ledger, stack);
    return (struct span){stored.frames, stored.count ? stored.frames + stored.count : NULL};
}

static void append_span(struct stacks *stacks, struct span span, json_t *frames) {
    for (const struct ledger_frame *frame = span.begin; frame < span.end; frame++)
        append(stacks, frame, frames);
}

static bool in_interpreter(const struct ledger_contents *ledger, const struct ledger_frame *frame) {
    return !frame->function && frame->source &&
           contents_module(ledger, frame->source)->is_interpreter;
}

json_t *stacks_frames(struct stacks *stacks, const struct ledger_site_key *key) {
    const struct ledger_contents *ledger = stacks->ledger;
    struct span native = span_of(ledger, key->native_stack);
    struct span inner = native;
    struct span outer = {native.end, native.end};
    for (const struct ledger_frame *frame = native.begin; key->python_stack && frame < native.end;
         frame++) {
        if (in_interpreter(ledger, frame)) {
            inner.end = frame < inner.end ? frame : inner.end;
            outer.begin = frame + 1;
        }
    }
    json_t *frames = json_array();
    append_span(stacks, inner, frames);
    append_span(stacks, span_of(ledger, key->python_stack), frames);
    // Where the native stack was cut, what follows the last interpreter frame is not the outside.
    if ((size_t)(native.end - native.begin) < ledger->header.frames)
        append_span(stacks, outer, frames);
    return frames;
}
