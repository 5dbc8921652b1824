// A site's signature is its scope, operator and chain of function names. It leaves out addresses,
// directories and line numbers, which a rebuild or an edit would change. Sites with one signature
// differ in their lines. An edit shifts lines but seldom reorders them, so each run's sites are
// sorted by line, and the two sequences are aligned as `diff` aligns files.
#include "tool/analysis/views/pairing.h"

#include "tool/model/memory.h"
#include "tool/model/names.h"
#include "tool/model/schema.h"
#include "tool/model/str.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_CELLS = 1 << 20 }; // of the alignment table; longer sequences are paired in order

struct member {
    const struct report_site *site;
    uint32_t signature;
    bool is_after;
};

struct members {
    LIST_OF(struct member);
};

// One run's sites with one signature, sorted by line.
struct sequence {
    LIST_OF(struct paired_side);
};

struct pairer {
    struct sequence before, after;
    pairing_visitor *visit;
    void *context;
};

static bool identifies(const struct report_frame *frame) {
    return !frame->plumbing && frame->function;
}

static char *signature_of(const struct report_site *site) {
    struct buffer buffer;
    FILE *out = buffer_open(&buffer);
    fprintf(out, "%s\n%s", site->scope, str_or(site->op, ""));
    for (size_t i = 0; i < site->frames.count; i++) {
        const struct report_frame *frame = site->frames.items[i];
        if (!identifies(frame))
            continue;
        OWNED_TEXT *function = names_function(frame);
        if (frame->python)
            fprintf(out, "\n%s %s", function, basename(str_or(frame->file, "")));
        else // the compiler names its clones of a function f.cold, f.isra.0 and so on
            fprintf(out, "\n%.*s ", (int)strcspn(function, "."), function);
    }
    return buffer_take(&buffer);
}

// Moves `*left` inward past the next frame that identifies the site, and returns that or NULL.
static const struct report_frame *next_inward(const struct report_site *site, size_t *left) {
    while (*left)
        if (identifies(site->frames.items[--*left]))
            return site->frames.items[*left];
    return NULL;
}

static int compare_lines(const struct report_site *a, const struct report_site *b) {
    for (size_t left_a = a->frames.count, left_b = b->frames.count;;) {
        const struct report_frame *frame_a = next_inward(a, &left_a);
        const struct report_frame *frame_b = next_inward(b, &left_b);
        if (!frame_a || !frame_b)
            return !frame_b - !frame_a;
        if (frame_a->line != frame_b->line)
            return frame_a->line < frame_b->line ? -1 : 1;
    }
}

static int compare_members(const void *left, const void *right) {
    const struct member *a = left;
    const struct member *b = right;
    if (a->signature != b->signature)
        return a->signature < b->signature ? -1 : 1;
    if (a->is_after != b->is_after)
        return a->is_after - b->is_after;
    int order = compare_lines(a->site, b->site);
    return order ? order : (a->site > b->site) - (a->site < b->site);
}

// Scores how likely the two are the same site. A few equal figures outweigh an equal line number,
// because an inserted line takes over its neighbour's number.
static uint32_t likeness(const struct paired_side *a, const struct paired_side *b) {
    enum { ANY_PAIR = 2, SAME_LINES = 2, SAME_BYTES = 2, SAME_ALLOCATIONS = 1 };
    return ANY_PAIR + SAME_LINES * (compare_lines(a->site, b->site) == 0) +
           SAME_BYTES * (a->counts.largest_bytes == b->counts.largest_bytes) +
           SAME_BYTES * (a->counts.bytes_at_peak == b->counts.bytes_at_peak) +
           SAME_BYTES * (a->counts.live_bytes == b->counts.live_bytes) +
           SAME_ALLOCATIONS * (a->counts.allocations == b->counts.allocations);
}

// An index past a sequence's end stands for no site.
static void visit_pair(const struct pairer *pairer, size_t before, size_t after) {
    static const struct paired_side none;
    pairer->visit(before < pairer->before.count ? &pairer->before.items[before] : &none,
                  after < pairer->after.count ? &pairer->after.items[after] : &none,
                  pairer->context);
}

static void pair_by_likeness(const struct pairer *pairer) {
    size_t rows = pairer->before.count;
    size_t columns = pairer->after.count;
    // best[i][j] is the highest total likeness of before[i...] and after[j...].
    uint32_t(*best)[columns + 1] = memory_alloc(rows + 1, sizeof *best);
    for (size_t i = rows; i-- > 0;) {
        for (size_t j = columns; j-- > 0;) {
            uint32_t paired =
                best[i + 1][j + 1] + likeness(&pairer->before.items[i], &pairer->after.items[j]);
            best[i][j] = (uint32_t)max_u64(paired, max_u64(best[i + 1][j], best[i][j + 1]));
        }
    }
    for (size_t i = 0, j = 0; i < rows || j < columns;) {
        if (i < rows && best[i][j] == best[i + 1][j])
            visit_pair(pairer, i++, SIZE_MAX);
        else if (j < columns && best[i][j] == best[i][j + 1])
            visit_pair(pairer, SIZE_MAX, j++);
        else
            visit_pair(pairer, i++, j++);
    }
    free(best);
}

static bool has_same_lines(const struct pairer *pairer) {
    if (pairer->before.count != pairer->after.count)
        return false;
    for (size_t i = 0; i < pairer->before.count; i++)
        if (compare_lines(pairer->before.items[i].site, pairer->after.items[i].site) != 0)
            return false;
    return true;
}

static void pair_signature(const struct pairer *pairer) {
    uint64_t cells = (uint64_t)pairer->before.count * pairer->after.count;
    if (cells <= MAX_CELLS && !has_same_lines(pairer)) {
        pair_by_likeness(pairer);
        return;
    }
    for (size_t i = 0; i < max_u64(pairer->before.count, pairer->after.count); i++)
        visit_pair(pairer, i, i);
}

static void add_to_sequence(struct region *region, struct sequence *sequence,
                            const struct report_site *site) {
    if (!sequence->count || compare_lines(sequence->items[sequence->count - 1].site, site) != 0)
        LIST_ADD(region, sequence)->site = site;
    schema_add_counts(&sequence->items[sequence->count - 1].counts, &site->counts);
}

static struct members members_of(struct region *region, struct site_list before,
                                 struct site_list after) {
    OWNED_NUMBERING signatures = {0};
    struct members members = {0};
    list_extend(region, &members.any, sizeof *members.items, after.count + before.count);
    for (size_t i = 0; i < members.count; i++) {
        bool is_after = i < after.count;
        const struct report_site *site =
            is_after ? &after.items[i] : &before.items[i - after.count];
        OWNED_TEXT *signature = signature_of(site);
        members.items[i] =
            (struct member){.site = site,
                            .signature = numbering_add_text(&signatures, signature).number,
                            .is_after = is_after};
    }
    return members;
}

void pairing_each(struct site_list before, struct site_list after, pairing_visitor *visit,
                  void *context) {
    OWNED_REGION region = {0};
    struct members members = members_of(&region, before, after);
    qsort(members.items, members.count, sizeof *members.items, compare_members);
    struct pairer pairer = {.visit = visit, .context = context};
    for (size_t i = 0; i < members.count; i++) {
        const struct member *member = &members.items[i];
        add_to_sequence(&region, member->is_after ? &pairer.after : &pairer.before, member->site);
        if (i + 1 < members.count && members.items[i + 1].signature == member->signature)
            continue;
        pair_signature(&pairer);
        pairer.before.count = pairer.after.count = 0;
    }
}
