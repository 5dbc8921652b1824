// Each tag knows its parent, so the thread keeps only the innermost.
#include "preload/kernels/tags.h"

#include "preload/kernels/kernel.h"
#include "preload/stats/tag_table.h"

static THREAD_LOCAL uint64_t skipped; // how many of the open tags were ignored

static void set_tag(uint32_t tag) {
    thread_tag = tag;
    if (thread_current)
        kernel_renew_context(thread_current);
}

void tags_push(const char *name) {
    uint32_t tag = name[0] && !skipped ? tag_table_child(thread_tag, name) : 0;
    if (tag)
        set_tag(tag);
    else
        skipped++;
}

void tags_pop(void) {
    if (skipped)
        skipped--;
    else if (thread_tag)
        set_tag(tag_table_parent(thread_tag));
}
