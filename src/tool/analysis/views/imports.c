// A stack is an import if the user's line calls straight into importlib. The first module body
// below that is what the line imports:
//
//     <module>        site-packages/tvm/base.py
//     ...
//     <module>        site-packages/tvm/__init__.py     the module: tvm
//     _find_and_load  <frozen importlib._bootstrap>
//     <module>        serve.py:3                        the user's line
#include "tool/analysis/views/imports.h"

#include "tool/model/names.h"
#include "tool/model/schema.h"
#include "tool/model/str.h"
#include "tool/symbols/plumbing.h"

#include <string.h>

enum {
    MAX_MODULES = 3,       // in one name
    OTHER_ONE_PART_IN = 16 // a line counts as an import if no more of its bytes are anything else
};

// What one Python line took, in one kind of part.
struct share {
    uint64_t imported, other;
};

struct line {
    const struct report_frame *frame; // NULL if the line imports nothing
    struct texts modules;
    struct share host, files;
};

struct imports {
    struct region *region;
    struct numbering numbers; // from a Python line to an index into `lines`
    struct {
        LIST_OF(struct line);
    } lines;
};

// What one stack shows.
struct import {
    const struct report_frame *frame; // the user's line; NULL if the stack is no import
    size_t depth;                     // of that frame
    const char *file;                 // the module's; NULL if its body had not begun
};

static bool is_importlib(const struct report_frame *frame) {
    return frame->python &&
           str_contains_any(frame->file, STR_LIST("<frozen importlib", "<frozen zipimport",
                                                  "/importlib/__init__.py"));
}

static struct import import_of(const struct report_host_site *site) {
    const struct report_frame *const *frames = site->frames.items;
    const struct report_frame *user = plumbing_python_frame(&site->frames);
    if (!user || !user->file || is_importlib(user) || !site->python_line)
        return (struct import){0};
    size_t depth = 0;
    while (frames[depth] != user)
        depth++;
    if (!depth || !is_importlib(frames[depth - 1]))
        return (struct import){0};
    size_t inner = depth - 1;
    while (inner && is_importlib(frames[inner]))
        inner--;
    bool is_body = strcmp(str_or(frames[inner]->function, ""), "<module>") == 0;
    return (struct import){
        .frame = user, .depth = depth, .file = is_body ? frames[inner]->file : NULL};
}

static const char *last_of(const char *text, const char *part) {
    const char *last = NULL;
    for (const char *next = text; (next = strstr(next, part)); next++)
        last = next;
    return last;
}

// The path below the folder of sys.path that holds the file. sys.path is not recorded, so outside
// the usual folders this is the innermost package or module alone.
static const char *below_search_path(const char *path) {
    static const char *const folders[] = {"/site-packages", "/dist-packages", "/lib-dynload",
                                          "/lib/python3", "/lib64/python3"};
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        const char *folder = last_of(path, folders[i]);
        const char *slash = folder ? strchr(folder + strlen(folders[i]), '/') : NULL;
        if (slash)
            return slash + 1;
    }
    const char *checkout = last_of(path, "/python/tvm");
    if (checkout)
        return checkout + strlen("/python/");
    const char *name = basename(path);
    if (name > path && str_starts_with_any(name, STR_LIST("__init__.")))
        for (name--; name > path && name[-1] != '/';)
            name--;
    return name;
}

// Such as "tvm.relax" for ".../site-packages/tvm/relax/__init__.py".
static const char *module_of(struct region *region, const char *file) {
    if (str_starts_with_any(file, STR_LIST("<frozen "))) {
        const char *name = file + strlen("<frozen ");
        OWNED_TEXT *frozen = str_format("%.*s", (int)strcspn(name, ">"), name);
        return region_text(region, frozen);
    }
    OWNED_TEXT *module = str_copy(below_search_path(file));
    char *name = basename(module);
    name[strcspn(name, ".")] = '\0';
    if (name > module && strcmp(name, "__init__") == 0)
        name[-1] = '\0';
    for (char *slash = module; (slash = strchr(slash, '/'));)
        *slash = '.';
    return region_text(region, module);
}

// Valid until the next call.
static struct line *line_at(struct imports *imports, const char *python_line) {
    struct numbered number = numbering_add_text(&imports->numbers, str_or(python_line, ""));
    if (number.is_new)
        LIST_ADD(imports->region, &imports->lines);
    return &imports->lines.items[number.number];
}

static bool is_within(const char *module, const char *package) {
    size_t length = strlen(package);
    return strncmp(module, package, length) == 0 && (!module[length] || module[length] == '.');
}

// Importing a submodule imports its package too, so only the submodule is listed.
static void add_module(struct region *region, struct line *line, const char *module) {
    for (size_t i = 0; i < line->modules.count; i++) {
        const char **known = &line->modules.items[i];
        if (is_within(module, *known))
            *known = module;
        if (is_within(*known, module))
            return;
    }
    if (line->modules.count <= MAX_MODULES)
        *LIST_ADD(region, &line->modules) = module;
}

static void note_site(struct imports *imports, const struct report_host_site *site) {
    struct import import = import_of(site);
    struct line *line = line_at(imports, site->python_line);
    if (import.frame)
        line->frame = import.frame;
    if (import.file)
        add_module(imports->region, line, module_of(imports->region, import.file));
    if (site->sampled)
        return;
    bool is_file = str_starts_with_any(site->kind, STR_LIST("file", "library"));
    struct share *share = is_file ? &line->files : &line->host;
    uint64_t *bytes = import.frame ? &share->imported : &share->other;
    *bytes = report_capped_sum(*bytes, site->bytes_at_rss_peak);
}

// An extension module has no Python body, but the line that imports it maps its file.
static void note_extension(struct imports *imports, const struct report_part *part) {
    struct line *line = line_at(imports, part->python_line);
    if (line->frame && !line->modules.count && strcmp(part->kind, "file") == 0 &&
        str_contains_any(basename(part->name), STR_LIST(".cpython-", ".abi3.")))
        add_module(imports->region, line, module_of(imports->region, part->name));
}

// The user's frame, with "import tvm" in place of its function.
static const struct report_frame *frame_for(struct region *region, const struct report_frame *user,
                                            const struct texts *modules) {
    struct buffer buffer;
    FILE *out = buffer_open(&buffer);
    if (modules->count)
        fputs("import", out);
    else
        fprintf(out, "an import in %s", module_of(region, user->file));
    for (size_t i = 0; i < modules->count; i++)
        fprintf(out, "%s %s", i ? "," : "", i < MAX_MODULES ? modules->items[i] : "...");
    OWNED_TEXT *statement = buffer_take(&buffer);
    struct report_frame *frame = region_alloc(region, sizeof *frame);
    *frame = *user;
    frame->function = region_text(region, statement);
    return frame;
}

static const char *name_of(struct region *region, const struct report_frame *frame) {
    OWNED_TEXT *name = names_frame(frame);
    return region_text(region, name);
}

static bool is_named_after(const char *name, const struct report_frame *frame) {
    OWNED_TEXT *own = names_frame(frame);
    return name && strcmp(name, own) == 0;
}

// NULL if the line does more than import, as the one line of `python -c` may.
static const char *name_line(struct region *region, const struct line *line, struct share share) {
    if (!line->frame || share.other > share.imported / OTHER_ONE_PART_IN)
        return NULL;
    return name_of(region, frame_for(region, line->frame, &line->modules));
}

static void rename_peak(struct imports *imports, struct report_rss_peak *peak, bool joins) {
    struct report_rss_peak old = *peak;
    const struct line *line = line_at(imports, peak->python_line);
    const char *name = name_line(imports->region, line, line->host);
    if (name && is_named_after(peak->location, line->frame))
        peak->location = name;
    peak->parts.any = (struct list){0};
    for (size_t i = 0; i < old.parts.count; i++) {
        struct report_part part = old.parts.items[i];
        bool is_host = strcmp(part.kind, "host") == 0;
        line = line_at(imports, part.python_line);
        name = name_line(imports->region, line, is_host ? line->host : line->files);
        if (name && is_host && is_named_after(part.name, line->frame))
            part.name = name;
        if (name && joins)
            part.python_line = name;
        *LIST_ADD(imports->region, &peak->parts) = part;
    }
}

static const struct report_frame *
frame_for_site(struct imports *imports, const struct report_host_site *site, struct import import) {
    struct texts own = {0};
    if (import.file)
        *LIST_ADD(imports->region, &own) = module_of(imports->region, import.file);
    return frame_for(imports->region, import.frame,
                     import.file ? &own : &line_at(imports, site->python_line)->modules);
}

// A site with no bytes yet, whose stack begins at the import.
static struct report_host_site site_for(struct region *region, const struct report_host_site *site,
                                        const struct report_frame *frame, size_t depth) {
    OWNED_TEXT *line = str_format("%s, %s", site->python_line, frame->function);
    struct report_host_site whole = {.kind = "import",
                                     .tag = site->tag,
                                     .location = name_of(region, frame),
                                     .python_line = region_text(region, line)};
    LIST_APPEND(region, &whole.frames, site->frames.items + depth, site->frames.count - depth);
    whole.frames.items[0] = frame;
    return whole;
}

static struct report_host_sites rename_sites(struct imports *imports,
                                             const struct report_host_sites *sites, bool joins) {
    struct region *region = imports->region;
    struct report_host_sites renamed = {0};
    struct report_host_sites joined = {0};
    OWNED_NUMBERING numbers = {0}; // indexes `joined`
    for (size_t i = 0; i < sites->count; i++) {
        struct report_host_site site = sites->items[i];
        struct import import = import_of(&site);
        const struct report_frame *frame =
            import.frame ? frame_for_site(imports, &site, import) : NULL;
        if (frame && joins) {
            OWNED_TEXT *key =
                str_format("%s\n%s\n%s", site.python_line, frame->function, str_or(site.tag, ""));
            struct numbered number = numbering_add_text(&numbers, key);
            if (number.is_new)
                *LIST_ADD(region, &joined) = site_for(region, &site, frame, import.depth);
            field_merge(&schema_report_host_site, &joined.items[number.number], &site);
            continue;
        }
        if (frame && is_named_after(site.location, import.frame))
            site.location = name_of(region, frame);
        if (frame) {
            site.frames = (struct report_frames){0};
            LIST_APPEND(region, &site.frames, sites->items[i].frames.items,
                        sites->items[i].frames.count);
            site.frames.items[import.depth] = frame;
        }
        *LIST_ADD(region, &renamed) = site;
    }
    if (joined.count)
        LIST_APPEND(region, &renamed, joined.items, joined.count);
    return renamed;
}

static void rename_all(struct region *region, struct report_rss_peak *peak,
                       struct report_host_sites *sites, bool joins) {
    struct imports imports = {.region = region};
    for (size_t i = 0; i < sites->count; i++)
        note_site(&imports, &sites->items[i]);
    for (size_t i = 0; i < peak->parts.count; i++)
        note_extension(&imports, &peak->parts.items[i]);
    rename_peak(&imports, peak, joins);
    *sites = rename_sites(&imports, sites, joins);
    numbering_free(&imports.numbers);
}

// "imported at <module> (serve.py:3)" becomes "imported at serve.py:3".
static struct report_advice rename_advice(struct region *region, struct report_advice advice) {
    static const char body[] = "<module> (";
    const char *start = strstr(advice.message, body);
    const char *end = start ? strchr(start, ')') : NULL;
    if (!end || strcmp(advice.kind, "compiler-loaded") != 0)
        return advice;
    const char *line = start + strlen(body);
    OWNED_TEXT *message = str_format("%.*s%.*s%s", (int)(start - advice.message), advice.message,
                                     (int)(end - line), line, end + 1);
    advice.message = region_text(region, message);
    return advice;
}

static struct report *copy_of(struct region *region, const struct report *report) {
    struct report *copy = region_alloc(region, sizeof *copy);
    *copy = *report;
    copy->json = NULL; // it has the old names
    copy->advice.any = (struct list){0};
    for (size_t i = 0; i < report->advice.count; i++)
        *LIST_ADD(region, &copy->advice) = rename_advice(region, report->advice.items[i]);
    return copy;
}

const struct report *imports_rename(struct region *region, const struct report *report) {
    struct report *copy = copy_of(region, report);
    rename_all(region, &copy->rss_peak, &copy->host_sites, false);
    copy->phases.any = (struct list){0};
    for (size_t i = 0; i < report->phases.count; i++) {
        struct report_phase phase = report->phases.items[i];
        rename_all(region, &phase.rss_peak, &phase.host_sites, false);
        *LIST_ADD(region, &copy->phases) = phase;
    }
    return copy;
}

const struct report *imports_join(struct region *region, const struct report *report) {
    struct report *copy = copy_of(region, report);
    rename_all(region, &copy->rss_peak, &copy->host_sites, true);
    return copy;
}
