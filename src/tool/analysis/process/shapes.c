// A shape's share of the peak is worked out from its epoch, as a site's is in
// ledger/read/contents.c.
#include "tool/analysis/process/shapes.h"

#include "tool/model/str.h"
#include "tool/model/tvm_names.h"

void shapes_describe(struct report *report, const struct ledger_block *block, const char **dtype,
                     struct report_extents *shape) {
    OWNED_TEXT *name = tvm_names_dtype(block->dtype.code, block->dtype.bits, block->dtype.lanes);
    *dtype = report_share_text(report, name);
    if (name && block->dimensions >= 0)
        LIST_APPEND(&report->region, shape, block->shape, block->dimensions);
}

static void add_shape(const struct ledger_contents *ledger, const struct ledger_shape *stored,
                      struct report *report) {
    const struct ledger_device *device = &ledger->devices[stored->device];
    uint64_t at_peak = stored->epoch == device->epoch ? stored->blocks_at_peak : stored->blocks;
    if (!at_peak && !stored->blocks)
        return;
    OWNED_TEXT *name =
        stored->device ? tvm_names_device(device->type, device->id) : str_copy(tvm_names_cpu);
    struct report_shape shape = {.device = report_share_text(report, name),
                                 .block_bytes = stored->block.bytes,
                                 .blocks_at_peak = at_peak,
                                 .bytes_at_peak = at_peak * stored->block.bytes,
                                 .live_blocks = stored->blocks,
                                 .live_bytes = stored->blocks * stored->block.bytes};
    shapes_describe(report, &stored->block, &shape.dtype, &shape.shape);
    *LIST_ADD(&report->region, &report->shapes) = shape;
}

static struct list_rank rank_shape(const void *item, const void *context) {
    const struct report_shape *shape = item;
    return (struct list_rank){.first = shape->bytes_at_peak, .second = shape->live_bytes};
}

void shapes_add(const struct ledger_contents *ledger, struct report *report) {
    for (size_t i = 0; i < ledger->shape_count; i++)
        add_shape(ledger, &ledger->shapes[i], report);
    LIST_SORT(&report->shapes, rank_shape, NULL);
}
