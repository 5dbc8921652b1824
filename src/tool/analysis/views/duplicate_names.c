// Rows with the same name are told apart by scope, and then by stack. Their stacks form a tree with
// the innermost frame at the root. A row's name gets the frame that it takes at each fork.
#include "tool/analysis/views/duplicate_names.h"

#include "tool/model/names.h"
#include "tool/model/str.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_FORKS = 8 }; // a longer name could not be read

// A row's path through the tree: the user's frames, NULL, and then the plumbing as a last resort.
// Frame names are interned, so steps are compared by address.
struct path {
    const char **name;
    bool has_fork;
    struct {
        LIST_OF(const char *);
    } steps;
};

static void add_steps(struct region *scratch, struct numbering *names, struct path *path,
                      const struct report_frames *frames, bool plumbing) {
    for (size_t i = 0; i < frames->count; i++) {
        if (frames->items[i]->plumbing != plumbing)
            continue;
        OWNED_TEXT *name = names_frame(frames->items[i]);
        const char *step = numbering_key(names, numbering_add_text(names, name).number);
        *LIST_ADD(scratch, &path->steps) = step;
    }
}

static struct path path_of(struct region *scratch, struct numbering *names,
                           const struct duplicate_name *row) {
    struct path path = {.name = row->name};
    add_steps(scratch, names, &path, &row->site->frames, false);
    *LIST_ADD(scratch, &path.steps) = NULL;
    add_steps(scratch, names, &path, &row->site->frames, true);
    return path;
}

static const char *step_at(const struct path *path, size_t depth) {
    return depth < path->steps.count ? path->steps.items[depth] : NULL;
}

// The depth at which the paths differ, or SIZE_MAX if they are equal.
static size_t fork_of(const struct path *a, const struct path *b) {
    for (size_t depth = 0; depth < max_u64(a->steps.count, b->steps.count); depth++)
        if (step_at(a, depth) != step_at(b, depth))
            return depth;
    return SIZE_MAX;
}

static int compare_paths(const void *left, const void *right) {
    size_t fork = fork_of(left, right);
    if (fork == SIZE_MAX)
        return 0;
    return (uintptr_t)step_at(left, fork) < (uintptr_t)step_at(right, fork) ? -1 : 1;
}

static void lengthen(struct region *region, const char **name, const char *joint, const char *end) {
    OWNED_TEXT *longer = str_format("%s%s%s", *name, joint, end);
    *name = region_text(region, longer);
}

static void name_step(struct region *region, struct path *path, const char *step) {
    lengthen(region, path->name, path->has_fork ? " < " : " via ", step);
    path->has_fork = true;
}

// The paths are sorted, so the first fork among them is that of the first and the last.
static void name_forks(struct region *region, struct path *paths, size_t count, unsigned max) {
    size_t fork = fork_of(&paths[0], &paths[count - 1]);
    if (fork == SIZE_MAX || !max)
        return;
    for (size_t start = 0, end = 0; start < count; start = end) {
        const char *step = step_at(&paths[start], fork);
        for (; end < count && step_at(&paths[end], fork) == step; end++)
            if (step)
                name_step(region, &paths[end], step);
        name_forks(region, paths + start, end - start, max - 1);
    }
}

static void part_by_stack(struct region *region, const struct duplicate_name *rows, size_t count) {
    OWNED_REGION scratch = {0};
    OWNED_NUMBERING names = {0};
    struct path *paths = region_alloc(&scratch, count * sizeof *paths);
    for (size_t i = 0; i < count; i++)
        paths[i] = path_of(&scratch, &names, &rows[i]);
    qsort(paths, count, sizeof *paths, compare_paths);
    name_forks(region, paths, count, MAX_FORKS);
}

static int compare_names(const void *left, const void *right) {
    return strcmp(*((const struct duplicate_name *)left)->name,
                  *((const struct duplicate_name *)right)->name);
}

static int compare_names_and_scopes(const void *left, const void *right) {
    const struct duplicate_name *a = left;
    const struct duplicate_name *b = right;
    int order = compare_names(a, b);
    return order ? order : strcmp(a->site->scope, b->site->scope);
}

// How many rows, from `start` on, are equal to that one.
static size_t run_at(const struct duplicate_names *rows, size_t start,
                     int (*compare)(const void *, const void *)) {
    size_t end = start + 1;
    while (end < rows->count && compare(&rows->items[start], &rows->items[end]) == 0)
        end++;
    return end - start;
}

static void part_by_scope(struct region *region, const struct duplicate_names *rows) {
    for (size_t start = 0, count; start < rows->count; start += count) {
        count = run_at(rows, start, compare_names);
        if (run_at(rows, start, compare_names_and_scopes) == count)
            continue;
        for (size_t i = start; i < start + count; i++)
            lengthen(region, rows->items[i].name, ", ", rows->items[i].site->scope);
    }
}

void duplicate_names_rename(struct region *region, struct duplicate_names *rows,
                            enum duplicate_name_context context) {
    if (!rows->count)
        return;
    qsort(rows->items, rows->count, sizeof *rows->items, compare_names_and_scopes);
    if (context == DUPLICATE_NAME_NAME_ALONE)
        part_by_scope(region, rows);
    for (size_t start = 0, count; start < rows->count; start += count) {
        count = run_at(rows, start, compare_names_and_scopes);
        if (count > 1)
            part_by_stack(region, rows->items + start, count);
    }
}

const char **duplicate_names_name_sites(struct region *region, struct site_list sites,
                                        enum duplicate_name_context context) {
    OWNED_REGION scratch = {0};
    const char **names = region_alloc(region, sites.count * sizeof *names);
    struct duplicate_names rows = {0};
    for (size_t i = 0; i < sites.count; i++) {
        const struct report_site *site = &sites.items[i];
        OWNED_TEXT *name = names_site(site);
        OWNED_TEXT *tag = names_tag(site);
        names[i] = name;
        lengthen(region, &names[i], "", tag);
        if (site->inherited)
            lengthen(region, &names[i], ", ", "inherited");
        *LIST_ADD(&scratch, &rows) = (struct duplicate_name){.name = &names[i], .site = site};
    }
    duplicate_names_rename(region, &rows, context);
    return names;
}
