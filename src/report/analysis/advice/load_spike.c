// `load-spike`: the peak holds copies of the weights beside the tensors that they are loaded into.
//
// A host site at the peak is a copy if it was there only for a loading: no kernel ran while it
// lasted, or it was gone before the last. One that stays is a copy if its blocks match the tensors
// that came after it. Other memory that stays, such as a data set or DLPack weights, is not.
#include "base/size.h"
#include "report/analysis/advice/rules.h"
#include "report/model/str.h"
#include "report/model/tvm_names.h"

enum { COPIES_PER_TENSOR = 8, CLOSE = 2, ROUGH = 10, LOOSE = 25 }; // the last three are percentages

// The copies of one spike.
struct spike {
    uint64_t bytes, blocks, largest_block;
    uint64_t began, ended; // `ended` counts those that end before the last kernel
    uint64_t kept;         // of `bytes`, what is still there after that
    uint64_t loaded, tensors_after;
    const struct host_entry *main;
};

static bool is_within(uint64_t a, uint64_t b, unsigned percent) {
    return excess(max_u64(a, b), min_u64(a, b)) <= max_u64(a, b) / 100 * percent;
}

// Weights may be cast to half or twice their width as they are loaded.
static bool is_cast_of(uint64_t a, uint64_t b) {
    return is_within(a, b, CLOSE) || is_within(a, 2 * b, CLOSE) || is_within(2 * a, b, CLOSE);
}

static uint64_t tensors_at_end_of(const struct advisor *advisor, const struct ledger_spell *spell) {
    const struct ledger_moment *at_peak = &advisor->ledger->snapshot->moment;
    return max_u64(at_peak->tensor_bytes, spell->has_ended ? spell->ended.tensor_bytes : 0);
}

static uint64_t loaded_during(const struct advisor *advisor, const struct ledger_spell *spell) {
    return excess(tensors_at_end_of(advisor, spell), spell->began.tensor_bytes);
}

static bool ends_before_work(const struct advisor *advisor, const struct ledger_spell *spell) {
    return spell->has_ended && spell->ended.kernels < advisor->report->totals.kernel_calls;
}

static bool is_tensor_site(const struct advisor *advisor, const struct ledger_site *site) {
    return advisor->ledger->scopes[site->key.scope].role == ROLE_TENSOR;
}

static uint64_t largest_tensor(const struct advisor *advisor) {
    uint64_t largest = 0;
    for (size_t i = 0; i < advisor->sites->count; i++)
        if (is_tensor_site(advisor, &advisor->sites->items[i].sum))
            largest = max_u64(largest, advisor->sites->items[i].sum.largest.bytes);
    return largest;
}

static bool matches_tensors(const struct advisor *advisor, const struct host_entry *entry) {
    if (entry->share.blocks == 1) // a whole file
        return is_within(entry->at_peak, loaded_during(advisor, &entry->share.spell), ROUGH);
    for (size_t i = 0; i < advisor->sites->count; i++) {
        const struct ledger_site *site = &advisor->sites->items[i].sum;
        // Small arrays are not among the blocks.
        if (is_tensor_site(advisor, site) && site->blocks_at_peak >= entry->share.blocks &&
            is_cast_of(site->at_peak, entry->at_peak) &&
            is_cast_of(site->largest.bytes, entry->stored->largest))
            return loaded_during(advisor, &entry->share.spell) >= site->at_peak / 2;
    }
    return false;
}

static bool is_copy(const struct advisor *advisor, const struct host_entry *entry) {
    const struct ledger_spell *spell = &entry->share.spell;
    uint32_t kind = entry->stored->kind;
    if (entry->at_peak < MIB || kind == HOST_LIBRARY)
        return false;
    uint64_t loaded = loaded_during(advisor, spell);
    bool saw_no_kernel = spell->has_ended && spell->ended.kernels == spell->began.kernels;
    bool is_passing = saw_no_kernel || ends_before_work(advisor, spell);
    if (kind == HOST_SAMPLED)
        return is_passing && is_within(entry->at_peak, loaded, LOOSE) &&
               is_cast_of(entry->stored->largest, largest_tensor(advisor));
    if (spell->began.kernels && loaded < entry->at_peak / COPIES_PER_TENSOR)
        return false; // it came with the work, and no weights came with it
    return is_passing || matches_tensors(advisor, entry);
}

static void add_copy(const struct advisor *advisor, const struct host_entry *entry,
                     struct spike *spike) {
    const struct ledger_spell *spell = &entry->share.spell;
    spike->bytes += entry->at_peak;
    if (entry->stored->kind != HOST_FILE) {
        spike->blocks += entry->share.blocks;
        spike->largest_block = max_u64(spike->largest_block, entry->stored->largest);
    }
    if (ends_before_work(advisor, spell))
        spike->ended = max_u64(spike->ended, spell->ended.time);
    else
        spike->kept += entry->at_peak;
    spike->began = min_u64(spike->began, spell->began.time);
    spike->loaded = max_u64(spike->loaded, loaded_during(advisor, spell));
    spike->tensors_after = max_u64(spike->tensors_after, tensors_at_end_of(advisor, spell));
    if (!spike->main || entry->at_peak > spike->main->at_peak)
        spike->main = entry;
}

// Constants are read out of their library, whose pages then stay. Returns how many bytes those are.
static uint64_t embedded_in_library(const struct advisor *advisor, const struct spike *spike) {
    for (size_t i = 0; i < advisor->hosts->count; i++) {
        const struct host_entry *entry = &advisor->hosts->items[i];
        if (entry->stored->kind == HOST_LIBRARY &&
            is_within(entry->at_peak, spike->loaded, LOOSE) &&
            entry->stored->python_stack == spike->main->stored->python_stack)
            return min_u64(entry->at_peak, spike->loaded);
    }
    return 0;
}

// malloc may keep what is freed, and the RSS then hardly falls when the copies go. glibc's does so
// only with small blocks.
static bool stays_resident(const struct advisor *advisor, const struct spike *spike) {
    return (advisor->ledger->snapshot->other_malloc || spike->main->stored->kind == HOST_SAMPLED) &&
           advisor_least_rss_after(advisor, spike->ended) + spike->bytes / 2 >
               advisor->report->rss_peak.bytes;
}

// The peak once the copies are gone, but for `left` bytes of them.
static uint64_t cured_peak(const struct advisor *advisor, const struct spike *spike,
                           uint64_t left) {
    const struct ledger_snapshot *snapshot = advisor->ledger->snapshot;
    uint64_t still_to_load = excess(spike->tensors_after, snapshot->moment.tensor_bytes);
    bool tensors_in_rss = snapshot->tvm_in_use[ROLE_TENSOR] >= snapshot->moment.tensor_bytes / 2 &&
                          advisor->report->totals.figures.peak_bytes >= spike->loaded / 2;
    uint64_t loading = excess(advisor->report->rss_peak.bytes, spike->bytes) + left +
                       (tensors_in_rss ? still_to_load : 0);
    uint64_t kept = stays_resident(advisor, spike) ? spike->bytes : spike->kept;
    uint64_t working = spike->ended ? excess(advisor_rss_after(advisor, spike->ended), kept) : 0;
    return max_u64(max_u64(loading, working), advisor_rss_before(advisor, spike->began));
}

// Loading one array at a time leaves one. That is a sure figure if the arrays are of like size, or
// if none is a large part of them.
static bool suits_one_at_a_time(const struct advisor *advisor, const struct spike *spike) {
    uint64_t mean = spike->bytes / max_u64(spike->blocks, 1);
    return spike->blocks > 1 && is_cast_of(spike->largest_block, largest_tensor(advisor)) &&
           spike->loaded >= 2 * spike->largest_block &&
           (spike->largest_block <= mean + mean / 2 || spike->largest_block <= spike->bytes / 8);
}

static bool is_one_at_a_time(const struct advisor *advisor, const struct spike *spike) {
    return spike->bytes <= largest_tensor(advisor) + largest_tensor(advisor) / 8;
}

void load_spike_advise(const struct advisor *advisor) {
    enum { LONE_ARRAY_ONE_PART_IN = 5 };
    struct spike spike = {.began = UINT64_MAX};
    for (size_t i = 0; i < advisor->hosts->count; i++)
        if (is_copy(advisor, &advisor->hosts->items[i]))
            add_copy(advisor, &advisor->hosts->items[i], &spike);
    // Tensors may be made first, and filled afterwards.
    if (spike.ended && !spike.kept && is_within(spike.bytes, spike.tensors_after, ROUGH))
        spike.loaded = max_u64(spike.loaded, spike.tensors_after);
    if (!spike.main || spike.loaded < spike.bytes / COPIES_PER_TENSOR)
        return;
    uint64_t embedded = embedded_in_library(advisor, &spike);
    spike.bytes += embedded;
    spike.kept += embedded;
    bool by_array = !embedded && suits_one_at_a_time(advisor, &spike);
    uint64_t peak = advisor->report->rss_peak.bytes;
    uint64_t saves = excess(peak, cured_peak(advisor, &spike, by_array ? spike.largest_block : 0));
    if (!advisor_is_worth(advisor, saves) ||
        (is_one_at_a_time(advisor, &spike) && saves < peak / LONE_ARRAY_ONE_PART_IN))
        return;
    struct host_place place = advisor_place_of(advisor, spike.main);
    const char *change = embedded   ? tvm_names_cure_embedded
                         : by_array ? "read one array at a time, and drop it once it is a tensor"
                         : place.python_line ? tvm_names_cure_copies
                                             : "read each weight straight into its tensor's data";
    OWNED_TEXT *message =
        str_format("The peak has %s of copies of the weights%s, most from %s; %s.",
                   SIZE(spike.bytes), embedded ? ", which are embedded in a library" : "",
                   str_or(place.location, "a place with no stack"), change);
    advisor_give(advisor, "load-spike", saves, place, message);
}
