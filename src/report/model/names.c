// Names may hold any text; each output format escapes them in its own way.
#include "report/model/names.h"

#include "base/debug.h"
#include "report/model/buffer.h"
#include "report/model/cpp_names.h"
#include "report/model/str.h"
#include "report/model/tvm_names.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

const char *names_role(enum ledger_role role) {
    static const char *const names[ROLE_COUNT] = {
        [ROLE_TENSOR] = "tensor", [ROLE_STORAGE] = "storage", [ROLE_WORKSPACE] = "workspace"};
    DEBUG_ASSERT(role < ROLE_COUNT);
    return names[role];
}

char *names_scope(const struct ledger_scope *scope) {
    OWNED_TEXT *device = tvm_names_device(scope->device_type, scope->device_id);
    return str_format("%s/%s/%s", device, names_role(scope->role), scope->mem_scope);
}

char *names_thread(const struct ledger_thread *thread, const char *python_name) {
    const char *name = str_or(python_name, thread->name);
    if (!thread->later_threads)
        return str_format("%s %u", name, thread->id);
    return str_format("%s %u and %u later threads", name, thread->id, thread->later_threads);
}

char *names_function(const struct report_frame *frame) {
    if (!frame->function)
        return str_copy(basename(str_or(frame->module, "[jit]")));
    return frame->python ? str_copy(frame->function) : cpp_names_shorten(frame->function);
}

char *names_frame(const struct report_frame *frame) {
    OWNED_TEXT *function = names_function(frame);
    if (frame->file)
        return str_format("%s (%s:%" PRIu64 ")", function, basename(frame->file), frame->line);
    if (!frame->function && frame->offset)
        return str_format("%s+0x%" PRIx64, function, frame->offset);
    return str_copy(function);
}

char *names_stack(const struct report_site *site, size_t most) {
    struct buffer buffer;
    FILE *out = buffer_open(&buffer);
    size_t shown = 0;
    for (size_t i = 0; i < site->frames.count && shown < most; i++) {
        if (site->frames.items[i]->plumbing)
            continue;
        OWNED_TEXT *name = names_frame(site->frames.items[i]);
        fprintf(out, "%s%s", shown++ ? " < " : "", name);
    }
    char *stack = buffer_take(&buffer);
    if (shown)
        return stack;
    free(stack);
    return NULL;
}

char *names_site(const struct report_site *site) {
    if (site->overflow)
        return str_copy(NAMES_OVERFLOW);
    if (site->op && site->location)
        return str_format("%s from %s", site->op, site->location);
    return str_copy(str_or(site->op, str_or(site->location, "(no stack)")));
}

char *names_block(const struct report_site *site) {
    if (!site->shape.items)
        return NULL;
    struct buffer buffer;
    FILE *out = buffer_open(&buffer);
    fprintf(out, "%s[", str_or(site->dtype, ""));
    for (size_t i = 0; i < site->shape.count; i++)
        fprintf(out, "%s%" PRId64, i ? "," : "", site->shape.items[i]);
    fputc(']', out);
    return buffer_take(&buffer);
}

char *names_device_of(const struct report_site *site) {
    size_t length = strlen(tvm_names_cpu);
    if (strncmp(site->scope, tvm_names_cpu, length) == 0 && site->scope[length] == ':')
        return str_copy(tvm_names_cpu);
    return str_format("%.*s", (int)strcspn(site->scope, "/"), site->scope);
}

void names_each_step(const struct report_site *site, names_visitor *visit, void *context) {
    visit(site->scope, true, context);
    for (size_t i = site->frames.count; i-- > 0;) {
        if (site->frames.items[i]->plumbing)
            continue;
        OWNED_TEXT *name = names_frame(site->frames.items[i]);
        visit(name, false, context);
    }
    if (site->overflow || site->op)
        visit(site->overflow ? NAMES_OVERFLOW : site->op, false, context);
}
