// `compiler-loaded`: TVM's compiler is in memory, and the program only ever imported it.
//
// Any use of the compiler allocates, and so leaves a host site. Only the ledger's own paths are
// read here: naming the functions of every site that there ever was would take long.
#include "report/analysis/advice/rules.h"
#include "report/model/str.h"
#include "report/model/tvm_names.h"

#include <string.h>

struct traits {
    bool in_compiler; // its library, or a Python package that is loaded only with it
    bool loading;     // under the loader, or under the import of one of TVM's packages
};

static void read_stack(const struct ledger_contents *ledger, ledger_ref ref,
                       struct traits *traits) {
    struct ledger_stack stack = contents_stack(ledger, ref);
    for (const struct ledger_frame *frame = stack.frames; frame < stack.frames + stack.count;
         frame++) {
        const struct ledger_module *module =
            frame->function ? NULL : contents_module(ledger, frame->source);
        const char *path = contents_text(ledger, module ? module->path : frame->source);
        if (!path)
            continue;
        traits->in_compiler |= tvm_names_is_compiler(path);
        traits->loading |=
            module ? str_starts_with_any(basename(path), STR_LIST("ld-linux"))
                   : tvm_names_is_python_file(path) &&
                         strcmp(contents_text(ledger, frame->function), "<module>") == 0;
    }
}

static struct traits traits_of(const struct ledger_contents *ledger, ledger_ref native_stack,
                               ledger_ref python_stack) {
    struct traits traits = {0};
    read_stack(ledger, native_stack, &traits);
    read_stack(ledger, python_stack, &traits);
    return traits;
}

// NULL unless the compiler's library is among the files at the peak.
static const struct ledger_file_part *find_library(const struct ledger_contents *ledger) {
    const struct ledger_file_part *files = ledger->snapshot->files;
    for (size_t i = 0; i < LEDGER_FILES; i++) // largest first
        if (tvm_names_is_compiler(contents_text(ledger, files[i].path)))
            return &files[i];
    return NULL;
}

void compiler_loaded_advise(const struct advisor *advisor) {
    const struct ledger_contents *ledger = advisor->ledger;
    const struct ledger_file_part *library = find_library(ledger);
    if (!library || !(ledger->header.hooks & 1U << HOOK_HOST) || !ledger->header.frames)
        return;
    const struct ledger_host_site *loader = contents_host_site(ledger, library->site);
    uint64_t saves = library->bytes;
    for (size_t i = 0; i < advisor->hosts->count; i++) {
        const struct host_entry *entry = &advisor->hosts->items[i];
        const struct ledger_host_site *site = entry->stored;
        struct traits traits = traits_of(ledger, site->native_stack, site->python_stack);
        if (site->overflow || (traits.in_compiler && !traits.loading))
            return; // it was used, or may have been
        saves += traits.in_compiler && site != loader ? entry->at_peak : 0;
    }
    if (!advisor_is_worth(advisor, saves))
        return;
    struct host_place place =
        loader ? host_sites_place(advisor->stacks, advisor->report, 0, loader->python_stack)
               : (struct host_place){0};
    bool has_forked = contents_has_lineage(ledger) && ledger->header.forks;
    OWNED_TEXT *on_gpu = str_format(" %s.", tvm_names_cure_compiler_on_gpu);
    OWNED_TEXT *message =
        place.location
            ? str_format("TVM's compiler is imported at %s and compiles nothing; %s%s.%s",
                         place.location, has_forked ? "unless a forked child needs it, " : "",
                         tvm_names_cure_compiler, ledger->device_count > 1 ? on_gpu : "")
            : str_format("The program loads %s and compiles nothing; link it to the runtime alone.",
                         contents_text(ledger, library->path));
    advisor_give(advisor, "compiler-loaded", min_u64(saves, advisor->report->rss_peak.bytes), place,
                 message);
}
