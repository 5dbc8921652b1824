// `compiler-loaded`: a Python program imported TVM's compiler, and never used it.
//
// The library watches for any use (preload/rss/compiler.h). The advice is known to work from TVM
// 0.25, which is the first version to load libtvm_runtime_extra.so.
#include "tool/analysis/findings/advice/advisor.h"
#include "tool/model/str.h"
#include "tool/model/tvm_names.h"
#include "tool/symbols/plumbing.h"

#include <string.h>

// Whether the stack has a frame in the compiler. It goes by the paths in the ledger, since
// resolving the symbols of every site would be slow.
static bool passes_compiler(const struct ledger_contents *ledger, ledger_ref ref) {
    struct ledger_stack stack = contents_stack(ledger, ref);
    for (const struct ledger_frame *frame = stack.frames; frame < stack.frames + stack.count;
         frame++) {
        const struct ledger_module *module =
            frame->function ? NULL : contents_module(ledger, frame->source);
        if (tvm_names_is_compiler(contents_text(ledger, module ? module->path : frame->source)))
            return true;
    }
    return false;
}

// NULL unless the compiler's library is among the files at the peak.
static const struct ledger_file_part *find_library(const struct ledger_contents *ledger) {
    const struct ledger_file_part *files = ledger->snapshot->files;
    for (size_t i = 0; i < LEDGER_FILES; i++) // largest first
        if (tvm_names_is_compiler(contents_text(ledger, files[i].path)))
            return &files[i];
    return NULL;
}

// After a fork, the other process may use the compiler, and this ledger would not show it. A model
// may also look up a function that tvm.relax registers, which is seen only if kernels are wrapped.
static bool may_be_needed(const struct advisor *advisor) {
    const struct ledger_contents *ledger = advisor->ledger;
    if (ledger->snapshot->compiler.is_needed || ledger->header.forked || ledger->header.forks)
        return true;
    for (size_t i = 0; i < ledger->site_count; i++) {
        const struct ledger_site_key *key = &ledger->sites[i].key;
        bool is_of_model = ledger->scopes[key->scope].role != ROLE_TENSOR;
        if (passes_compiler(ledger, key->python_stack) ||
            (is_of_model && ledger->sites[i].allocations &&
             !(ledger->header.hooks & 1U << HOOK_OPERATORS)))
            return true;
    }
    return false;
}

// The stack from the frame that imports TVM outwards. Empty if the stack was cut before that frame.
static struct report_frames find_importer(const struct advisor *advisor) {
    struct ledger_site_key key = {.python_stack = advisor->ledger->snapshot->compiler.python_stack};
    struct report_frames frames = *stacks_frames(advisor->stacks, &key);
    for (bool is_outside = false; frames.count; frames.items++, frames.count--) {
        const char *file = frames.items[0]->file;
        if (is_outside && !str_contains_any(file, STR_LIST("<frozen ", "/importlib/")))
            break;
        is_outside |= str_contains_any(file, STR_LIST("/tvm/__init__.py"));
    }
    return frames;
}

static uint64_t find_saving(const struct advisor *advisor, const struct ledger_file_part *library) {
    const struct ledger_contents *ledger = advisor->ledger;
    const struct ledger_host_site *loader = contents_host_site(ledger, library->site);
    uint64_t saves = library->bytes;
    uint64_t rss_before = 0;
    for (size_t i = 0; i < advisor->hosts->count; i++) {
        const struct host_entry *entry = &advisor->hosts->items[i];
        if (entry->stored == loader)
            rss_before = advisor_rss_around(advisor, entry).peak_at_begin;
        else if (passes_compiler(ledger, entry->stored->native_stack) ||
                 passes_compiler(ledger, entry->stored->python_stack))
            saves += entry->at_peak;
    }
    return min_u64(saves, excess(advisor->report->rss_peak.bytes, rss_before));
}

// A client of RPC needs no runtime for the server's devices.
static bool is_rpc_client(const struct ledger_contents *ledger) {
    for (size_t i = LEDGER_CPU + 1; i < ledger->device_count; i++)
        if (!tvm_names_is_remote(ledger->devices[i].type))
            return false;
    return ledger->device_count > 1;
}

// Returns Python calls that load the runtime libraries which `import tvm` would no longer load.
// Those lie beside the compiler's library. NULL if their folder would need escaping in a Python
// string.
static char *format_load_calls(const struct ledger_contents *ledger, const char *compiler_path) {
    OWNED_TEXT *folder = str_copy(compiler_path);
    *basename(folder) = '\0';
    bool is_in_package = strstr(compiler_path, "/tvm/lib/libtvm_compiler.");
    if (!is_in_package && strpbrk(folder, "\"\\\n"))
        return NULL;
    uint32_t runtimes =
        is_rpc_client(ledger) ? 1U << RUNTIME_EXTRA : ledger->snapshot->compiler.runtimes;
    struct buffer buffer;
    FILE *out = buffer_open(&buffer);
    for (enum ledger_runtime runtime = RUNTIME_EXTRA; runtime < RUNTIME_COUNT; runtime++)
        if (runtimes & 1U << runtime)
            fprintf(out, "%sctypes.CDLL(%s\"%s%s\")", runtime == RUNTIME_EXTRA ? "" : " and ",
                    is_in_package ? "tvm.__path__[0] + " : "", is_in_package ? "/lib/" : folder,
                    ledger_runtime_file(runtime));
    return buffer_take(&buffer);
}

// The page cache decides how much of the library is resident. So its size, and not the saving,
// decides whether the advice is worth giving.
void compiler_loaded_advise(const struct advisor *advisor) {
    const struct ledger_contents *ledger = advisor->ledger;
    const struct ledger_compiler *compiler = &ledger->snapshot->compiler;
    const struct ledger_file_part *library = find_library(ledger);
    if (!library || !(compiler->runtimes & 1U << RUNTIME_EXTRA) || may_be_needed(advisor) ||
        !advisor_is_worth(advisor, compiler->size / 2))
        return;
    // What an installed package imports from TVM is not known, and is not the user's to change.
    struct report_frames importer = find_importer(advisor);
    if (!importer.count || tvm_names_is_installed(importer.items[0]->file))
        return;
    struct host_place place = {plumbing_location(&importer, advisor->report),
                               plumbing_python_line(&importer, advisor->report)};
    uint64_t saves = find_saving(advisor, library);
    OWNED_TEXT *loads = format_load_calls(ledger, contents_text(ledger, library->path));
    if (!loads || !place.location || saves < library->bytes / 2)
        return;
    OWNED_TEXT *message = str_format("TVM's compiler is imported at %s and never used; %s %s.",
                                     place.location, tvm_names_cure_compiler, loads);
    advisor_give(advisor, COMPILER_LOADED, saves, place, message);
}
