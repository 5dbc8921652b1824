// Symbols and DWARF through elfutils.
#include "tool/symbols/symbols.h"

#include "tool/model/memory.h"
#include "tool/model/str.h"

#include <dwarf.h>
#include <stdlib.h>
#include <string.h>

char *__cxa_demangle(const char *name, char *buffer, size_t *size, int *status);

struct symbols {
    struct binaries binaries;
};

struct symbols *symbols_open(void) {
    return memory_alloc(1, sizeof(struct symbols));
}

void symbols_close(struct symbols *symbols) {
    binaries_close(&symbols->binaries);
    free(symbols);
}

struct place {
    const char *file;
    int line;
};

// Where the frames of one address go.
struct sink {
    symbols_visitor *visit;
    void *context;
    const char *path;
};

static void add_frame(const struct sink *sink, const char *name, struct place place,
                      uint64_t offset) {
    OWNED_TEXT *bare = name ? str_format("%.*s", (int)strcspn(name, "@"), name) : NULL;
    OWNED_TEXT *demangled =
        bare && strncmp(bare, "_Z", 2) == 0 ? __cxa_demangle(bare, NULL, NULL, NULL) : NULL;
    bool known = place.line > 0;
    struct report_frame frame = {.function = str_or(demangled, bare),
                                 .file = known ? place.file : NULL,
                                 .line = known ? (uint64_t)place.line : 0,
                                 .module = sink->path,
                                 .offset = offset};
    sink->visit(&frame, sink->context);
}

static const char *name_of(Dwarf_Die *die) {
    Dwarf_Attribute attribute;
    const char *name = dwarf_formstring(dwarf_attr_integrate(die, DW_AT_linkage_name, &attribute));
    return name ? name : dwarf_diename(die);
}

static struct place call_site_of(Dwarf_Die *unit, Dwarf_Die *inlined) {
    Dwarf_Attribute attribute;
    Dwarf_Word file = 0;
    Dwarf_Word line = 0;
    Dwarf_Files *files;
    dwarf_formudata(dwarf_attr(inlined, DW_AT_call_file, &attribute), &file);
    dwarf_formudata(dwarf_attr(inlined, DW_AT_call_line, &attribute), &line);
    bool listed = dwarf_getsrcfiles(unit, &files, NULL) == 0;
    return (struct place){listed ? dwarf_filesrc(files, file, NULL, NULL) : NULL, (int)line};
}

// clang writes no address index, and elfutils then finds no unit.
static bool find_unit(Dwfl_Module *module, Dwarf_Addr address, Dwarf_Die *found, Dwarf_Addr *bias) {
    Dwarf_Die *unit = dwfl_module_addrdie(module, address, bias);
    if (!unit || dwarf_haspc(unit, address - *bias) != 1)
        for (unit = NULL; (unit = dwfl_module_nextcu(module, unit, bias));)
            if (dwarf_haspc(unit, address - *bias) == 1)
                break;
    if (unit)
        *found = *unit;
    return unit != NULL;
}

// Adds the inlined calls at `address`, and returns the place in the function that holds them.
static struct place add_inlined(Dwfl_Module *file, Dwarf_Addr address, const struct sink *sink) {
    struct place place = {0};
    Dwarf_Addr bias;
    Dwarf_Die unit;
    if (!find_unit(file, address, &unit, &bias))
        return place;
    Dwarf_Line *line = dwarf_getsrc_die(&unit, address - bias);
    if (line && dwarf_lineno(line, &place.line) == 0)
        place.file = dwarf_linesrc(line, NULL, NULL);
    Dwarf_Die *lexical = NULL;
    Dwarf_Die *nested = NULL;
    int count = dwarf_getscopes(&unit, address - bias, &lexical) > 0
                    ? dwarf_getscopes_die(lexical, &nested)
                    : 0;
    for (int i = 0; i < count && dwarf_tag(&nested[i]) != DW_TAG_subprogram; i++) {
        if (dwarf_tag(&nested[i]) == DW_TAG_inlined_subroutine) {
            add_frame(sink, name_of(&nested[i]), place, 0);
            place = call_site_of(&unit, &nested[i]);
        }
    }
    free(lexical);
    free(nested);
    return place;
}

enum module_state symbols_resolve(struct symbols *symbols, const char *path,
                                  const struct ledger_module *module, uint64_t address,
                                  symbols_visitor *visit, void *context) {
    const struct sink sink = {.visit = visit, .context = context, .path = path};
    Dwfl_Module *file = NULL;
    enum module_state state = binaries_find(&symbols->binaries, path, module, &file);
    const char *name = NULL;
    struct place place = {0};
    if (state == MODULE_READ) {
        // A return address may already be the next line's, or the next function's.
        GElf_Off offset;
        GElf_Sym symbol;
        name = dwfl_module_addrinfo(file, address - 1, &offset, &symbol, NULL, NULL, NULL);
        if (name && offset >= symbol.st_size)
            name = NULL;
        place = add_inlined(file, address - 1, &sink);
    }
    add_frame(&sink, name, place, name ? 0 : address);
    return state;
}
