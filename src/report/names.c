// Names for people. They may hold any text; each output format escapes them in its own way.
#include "report/names.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

char *names_device(int32_t type, int32_t id) {
    enum { RPC_STEP = 128 };
    static const char *const names[] = {
        [1] = "cpu",        [2] = "cuda",     [3] = "cuda_host",     [4] = "opencl",
        [7] = "vulkan",     [8] = "metal",    [9] = "vpi",           [10] = "rocm",
        [11] = "rocm_host", [12] = "ext_dev", [13] = "cuda_managed", [14] = "oneapi",
        [15] = "webgpu",    [16] = "hexagon"};
    uint32_t local = (uint32_t)type % RPC_STEP;
    OWNED_TEXT *remote = type >= RPC_STEP ? model_format("rpc%d.", type / RPC_STEP - 1) : NULL;
    if (local < COUNT_OF(names) && names[local])
        return model_format("%s%s:%d", remote ? remote : "", names[local], id);
    return model_format("%sdevice%u:%d", remote ? remote : "", local, id);
}

const char *names_role(uint32_t role) {
    static const char *const names[ROLE_COUNT] = {"tensor", "storage", "workspace"};
    return names[role];
}

char *names_scope(const struct ledger_scope *scope) {
    OWNED_TEXT *device = names_device(scope->device_type, scope->device_id);
    return model_format("%s/%s/%s", device, names_role(scope->role), scope->mem_scope);
}

char *names_dtype(struct ledger_dtype dtype) {
    enum { UINT = 1, BOOL = 6 };
    static const char *const names[] = {"int",
                                        "uint",
                                        "float",
                                        "handle",
                                        "bfloat",
                                        "complex",
                                        "bool",
                                        "float8_e3m4",
                                        "float8_e4m3",
                                        "float8_e4m3b11fnuz",
                                        "float8_e4m3fn",
                                        "float8_e4m3fnuz",
                                        "float8_e5m2",
                                        "float8_e5m2fnuz",
                                        "float8_e8m0fnu",
                                        "float6_e2m3fn",
                                        "float6_e3m2fn",
                                        "float4_e2m1fn"};
    if (!dtype.bits)
        return NULL;
    unsigned code = dtype.code == UINT && dtype.bits == 1 ? BOOL : dtype.code;
    OWNED_TEXT *scalar = code >= COUNT_OF(names) ? model_format("custom%u_%u", code, dtype.bits)
                         : code < BOOL           ? model_format("%s%u", names[code], dtype.bits)
                                                 : model_format("%s", names[code]);
    return dtype.lanes > 1 ? model_format("%sx%u", scalar, dtype.lanes)
                           : model_format("%s", scalar);
}

char *names_short_function(const char *function) {
    static const char anonymous[] = "(anonymous namespace)::";
    static const char call_operator[] = "operator()";
    // Only a demangled name has parameters, and an operator's symbols would upset the count.
    const char *symbol = strstr(function, "operator");
    if (!strchr(function, '(') || (symbol && strchr("<>- ", symbol[strlen("operator")])))
        return model_format("%s", function);
    char *out = model_alloc(strlen(function) + 1, 1);
    size_t length = 0;
    int depth = 0;
    bool after_parameters = false;
    for (const char *c = function; *c; c++) {
        if (strncmp(c, anonymous, strlen(anonymous)) == 0) {
            c += strlen(anonymous) - 1;
        } else if (!depth && strncmp(c, call_operator, strlen(call_operator)) == 0) {
            length += (size_t)sprintf(out + length, "%s", call_operator);
            c += strlen(call_operator) - 1;
        } else if (strchr("<([", *c)) {
            depth++;
        } else if (depth) {
            depth -= strchr(">)]", *c) != NULL;
            after_parameters |= !depth && *c == ')';
        } else if (*c != ' ') {
            out[length++] = *c;
        } else if (!after_parameters) {
            length = 0; // that was the return type
        } else {
            c += strspn(c + 1, "abcdefghijklmnopqrstuvwxyz&"); // a qualifier
        }
    }
    out[length] = '\0';
    return out;
}

char *names_function(const json_t *frame) {
    const char *function = text(frame, "function");
    if (!function)
        return model_format("%s", basename(text_or(frame, "module", "[jit]")));
    return flag(frame, "python") ? model_format("%s", function) : names_short_function(function);
}

char *names_frame(const json_t *frame) {
    OWNED_TEXT *function = names_function(frame);
    if (text(frame, "file"))
        return model_format("%s (%s:%" PRIu64 ")", function, basename(text(frame, "file")),
                            number(frame, "line"));
    if (!text(frame, "function") && number(frame, "offset"))
        return model_format("%s+0x%" PRIx64, function, number(frame, "offset"));
    return model_format("%s", function);
}

char *names_stack(const json_t *site, size_t most) {
    struct buffer buffer;
    FILE *out = buffer_open(&buffer);
    size_t shown = 0;
    const json_t *frames = json_object_get(site, "frames");
    EACH(frame, frames) {
        if (flag(frame, "plumbing") || shown == most)
            continue;
        OWNED_TEXT *name = names_frame(frame);
        fprintf(out, "%s%s", shown++ ? " < " : "", name);
    }
    char *stack = buffer_take(&buffer);
    if (shown)
        return stack;
    free(stack);
    return NULL;
}

char *names_site(const json_t *site) {
    const char *op = text(site, "operator");
    const char *location = text(site, "location");
    if (flag(site, "overflow"))
        return model_format("(sites beyond the table)");
    if (op && location)
        return model_format("%s from %s", op, location);
    return model_format("%s", op ? op : location ? location : "(no stack)");
}

char *names_block(const json_t *site) {
    const json_t *shape = json_object_get(site, "shape");
    if (!json_is_array(shape))
        return NULL;
    struct buffer buffer;
    FILE *out = buffer_open(&buffer);
    fprintf(out, "%s[", text_or(site, "dtype", ""));
    EACH(extent, shape) {
        fprintf(out, "%s%lld", extent_index ? "," : "", json_integer_value(extent));
    }
    fputc(']', out);
    return buffer_take(&buffer);
}

char *names_quote(const char *word) {
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,/:@%";
    if (*word && !word[strspn(word, plain)])
        return model_format("%s", word);
    OWNED_TEXT *escaped = model_escaped(word, false);
    bool printable = strcmp(escaped, word) == 0;
    struct buffer buffer;
    FILE *out = buffer_open(&buffer);
    fputs(printable ? "'" : "$'", out);
    for (const char *c = word; *c; c++) {
        if (printable && *c == '\'')
            fputs("'\\''", out);
        else if (printable || strchr(plain, *c) || *c == ' ')
            fputc(*c, out);
        else
            fprintf(out, "\\x%02x", (uint8_t)*c);
    }
    fputc('\'', out);
    return buffer_take(&buffer);
}

char *names_command(char *const *words) {
    struct buffer buffer;
    FILE *out = buffer_open(&buffer);
    for (char *const *word = words; *word; word++) {
        OWNED_TEXT *quoted = names_quote(*word);
        fprintf(out, "%s%s", word == words ? "" : " ", quoted);
    }
    return buffer_take(&buffer);
}
