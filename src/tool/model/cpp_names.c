// One pass over the name, which skips whatever stands in brackets.
#include "tool/model/cpp_names.h"

#include "tool/model/memory.h"
#include "tool/model/str.h"

#include <stdio.h>
#include <string.h>

char *cpp_names_shorten(const char *function) {
    static const char anonymous[] = "(anonymous namespace)::";
    static const char call_operator[] = "operator()";
    // Only a demangled name has parameters, and an operator's symbols would upset the count.
    const char *symbol = strstr(function, "operator");
    if (!strchr(function, '(') || (symbol && strchr("<>- ", symbol[strlen("operator")])))
        return str_copy(function);
    char *out = memory_alloc(strlen(function) + 1, 1);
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
