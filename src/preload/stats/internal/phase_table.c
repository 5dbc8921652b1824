// When a visit ends, what each site, scope and device counted during it is added to their sums for
// that phase. A site has a sum only for the phases that it took part in.
#include "preload/stats/internal/phase_table.h"

#include "common/base/escape.h"
#include "common/base/hash.h"
#include "common/base/log.h"
#include "common/os/lock.h"
#include "ledger/format/rss.h"
#include "ledger/format/site_key.h"
#include "ledger/format/visit.h"
#include "ledger/write/index.h"
#include "ledger/write/writer.h"
#include "preload/stats/internal/levels.h"
#include "preload/stats/internal/site_table.h"
#include "preload/stats/internal/totals.h"

#include <stdatomic.h>
#include <string.h>

static ledger_ref records[LEDGER_PHASES];
static uint32_t count, present;
static uint64_t last_serial, last_noted_call;
static char last_name[LEDGER_PHASE_NAME_BYTES]; // the last that the program or user gave
static atomic_bool awaits_kernel;

// A phase was refused for lack of room. Phases added after that may be missing earlier visits.
static bool has_refused;

enum { MARKS_IN_SMALL_LEDGER = 2 };

static ledger_ref mark_table;
static size_t mark_count;

// The sums of one kind. Each is a ledger record that begins with its key.
struct sums {
    enum ledger_kind kind;
    size_t item_size;
    struct ledger_index index;
};

static struct sums of_sites = {RECORD_PHASE_SITE, sizeof(struct ledger_phase_site), {0}};
static struct sums of_levels = {RECORD_PHASE_LEVEL, sizeof(struct ledger_phase_level), {0}};

// The visit that is being added to the sums.
static struct {
    uint32_t phase;
    bool is_whole;
} ending_visit;

static bool has_key(ledger_ref ref, const void *key) {
    return hash_fields_equal(ledger_items(ref), key, sizeof(struct ledger_phase_key));
}

// NULL if there is no sum with that key.
static void *find_sum(const struct sums *sums, struct ledger_phase_key key) {
    ledger_ref ref = index_find(&sums->index, hash_bytes(0, &key, sizeof key), has_key, &key);
    return ref ? ledger_items(ref) : NULL;
}

// NULL if there is no room.
static void *find_or_add(struct sums *sums, struct ledger_phase_key key) {
    void *sum = find_sum(sums, key);
    if (sum)
        return sum;
    union {
        struct ledger_phase_key key;
        struct ledger_phase_site site;
        struct ledger_phase_level level;
    } item;
    memset(&item, 0, sizeof item);
    item.key = key;
    ledger_ref ref =
        index_make_room(&sums->index) ? ledger_append(sums->kind, &item, sums->item_size, 1) : 0;
    if (!ref) {
        ending_visit.is_whole = false;
        return NULL;
    }
    index_add(&sums->index, hash_bytes(0, &key, sizeof key), ref);
    return ledger_items(ref);
}

static struct ledger_phase_key key_of_device(uint32_t device) {
    return (struct ledger_phase_key){
        .phase = ending_visit.phase, .index = device, .is_device = true};
}

static void end_visit_of_site(struct ledger_site *site) {
    const struct ledger_device *device = levels_device_of(site->key.scope);
    struct ledger_phase_key key = {.phase = ending_visit.phase,
                                   .index = site->key.scope,
                                   .site =
                                       site_key_is_overflow(&site->key) ? 0 : ledger_ref_of(site)};
    struct ledger_phase_site *sum =
        visit_involves(site, device) ? find_or_add(&of_sites, key) : find_sum(&of_sites, key);
    if (sum) {
        const struct ledger_phase_level *earlier =
            find_sum(&of_levels, key_of_device(levels_device_index(site->key.scope)));
        visit_add_site(sum, site, device, earlier ? earlier->peak : 0);
    }
    site->visit = visit_begin_site(site);
}

static void add_level(struct ledger_phase_key key, const struct ledger_level *level,
                      const struct ledger_level_visit *visit) {
    struct ledger_phase_level *sum = find_or_add(&of_levels, key);
    if (sum)
        visit_add_level(sum, level, visit);
}

// Adds the present visit to the phase with this index, and begins the next. Returns false if the
// ledger had no room for all of it.
// The sites go first, since they need the phase's peaks from before this visit.
static bool end_visit(uint32_t phase, uint64_t time) {
    ending_visit.phase = phase;
    ending_visit.is_whole = true;
    site_table_each(end_visit_of_site);
    for (uint32_t i = 0; i < levels_scope_count(); i++)
        add_level((struct ledger_phase_key){.phase = phase, .index = i}, &levels_scope(i)->level,
                  &levels_scope(i)->visit);
    for (uint32_t i = 0; i < levels_device_count(); i++)
        add_level(key_of_device(i), &levels_device(i)->level, &levels_device(i)->visit);
    levels_begin_visit(time);
    return ending_visit.is_whole;
}

static void clear_sum(ledger_ref ref, void *sums) {
    size_t key_size = sizeof(struct ledger_phase_key);
    memset((char *)ledger_items(ref) + key_size, 0,
           ((const struct sums *)sums)->item_size - key_size);
}

// Zeroes every sum, and begins a visit.
static void restart_sums(void) {
    index_each(&of_sites.index, clear_sum, &of_sites);
    index_each(&of_levels.index, clear_sum, &of_levels);
    levels_begin_visit(0);
}

uint32_t phase_table_count(void) {
    return count;
}

struct ledger_phase *phase_table_at(uint32_t index) {
    ASSERT_LOCKED();
    return ledger_items(records[index]);
}

struct ledger_phase *phase_table_present(void) {
    return count ? phase_table_at(present) : NULL;
}

uint32_t phase_table_index(void) {
    return present;
}

static ledger_ref add_record(void) {
    ledger_ref record = ledger_append_zeroed(RECORD_PHASE, sizeof(struct ledger_phase), 1);
    if (!record || !ledger_has_spare_room(SIZE_MAX))
        return record;
    struct ledger_phase *phase = ledger_items(record);
    phase->hosts = ledger_append_zeroed(RECORD_PHASE_HOST, sizeof(struct ledger_phase_host),
                                        LEDGER_PHASE_HOSTS);
    if (phase->hosts)
        phase->snapshot =
            ledger_append_zeroed(RECORD_PHASE_SNAPSHOT, sizeof(struct ledger_snapshot), 1);
    return record;
}

// Adds a phase, at index `count - 1`. False if there is no room.
static bool add(const char *name, struct phase_point point) {
    if (!records[count])
        records[count] = add_record();
    if (!records[count])
        return false;
    struct ledger_phase *phase = phase_table_at(count++);
    *phase = (struct ledger_phase){.start_time = point.time,
                                   .first_call = point.calls,
                                   .snapshot = phase->snapshot,
                                   .hosts = phase->hosts,
                                   .is_incomplete = has_refused};
    memcpy(phase->name, name, strlen(name));
    struct ledger_snapshot *snapshot = ledger_checked_items(phase->snapshot, sizeof *snapshot);
    if (snapshot)
        snapshot->serial = 0;
    return true;
}

static void begin_visit(uint32_t index, struct phase_point point) {
    struct ledger_phase *phase = phase_table_at(index);
    phase->visit_call = point.calls;
    phase->work_rss = 0;
    last_noted_call = point.calls;
    phase->visits++;
    __atomic_store_n(&phase->serial, ++last_serial, __ATOMIC_RELEASE);
    present = index;
}

// A forked child reuses its parent's records, so that it has room for as many phases.
void phase_table_restart(uint64_t calls) {
    struct phase_point point = {.calls = calls};
    while (count)
        phase_table_at(--count)->visits = 0;
    has_refused = false;
    awaits_kernel = !last_name[0];
    restart_sums();
    add(awaits_kernel ? LEDGER_FIRST_PHASE : last_name, point);
    begin_visit(0, point);
}

void phase_table_start(void) {
    records[0] = add_record();
    DEBUG_ASSERT(records[0]);
    phase_table_restart(0);
}

// The phase's index, or `count` if there is none of that name.
static uint32_t find(const char *name) {
    uint32_t index = 0;
    while (index < count && strcmp(phase_table_at(index)->name, name) != 0)
        index++;
    return index;
}

static void enter(const char *name, struct phase_point point) {
    if (find(name) == count && count >= LEDGER_PHASES - 1) {
        log_note("the process has named more than %d phases; the others are together in "
                 "'" LEDGER_LAST_PHASE "'",
                 LEDGER_PHASES - 1);
        name = LEDGER_LAST_PHASE;
    }
    uint32_t index = find(name);
    if (index == present)
        return;
    if (index == count && (count == LEDGER_PHASES || !add(name, point))) {
        log_note("the ledger had no room for a new phase, which counts with the one before it");
        has_refused = true;
        return;
    }
    struct ledger_phase *ending = phase_table_at(present);
    ending->is_incomplete |= !end_visit(present, point.time);
    ending->end_time = point.time;
    ending->end_call = point.calls;
    ending->calls += excess(point.calls, ending->visit_call);
    ending->rss_growth += ending->rss - ending->visit_rss;
    phase_table_at(index)->kernel_peak = ending->kernel_peak;
    phase_table_at(index)->visit_rss = ending->rss;
    begin_visit(index, point);
    phase_table_note_rss(ending->rss, ending->kernel_peak, point);
}

void phase_table_enter(const char *name, struct phase_point point) {
    ASSERT_LOCKED();
    DEBUG_ASSERT(name[0] && strlen(name) < sizeof last_name);
    memcpy(last_name, name, strlen(name) + 1);
    awaits_kernel = false;
    if (count)
        enter(name, point);
}

bool phase_table_awaits_kernel(void) {
    return atomic_load_explicit(&awaits_kernel, memory_order_relaxed);
}

void phase_table_enter_at_kernel(struct phase_point point) {
    if (atomic_exchange(&awaits_kernel, false))
        enter(LEDGER_KERNEL_PHASE, point);
}

// The sampler skips reading the RSS when nothing has changed. So the previous reading may be the
// last one that includes the work, and `work_rss` takes the larger of the two.
void phase_table_note_rss(uint64_t rss, uint64_t kernel_peak, struct phase_point point) {
    struct ledger_phase *phase = phase_table_at(present);
    if (!phase->visit_rss)
        phase->visit_rss = rss;
    if (point.calls != last_noted_call)
        phase->work_rss = max_u64(rss, phase->rss);
    last_noted_call = point.calls;
    visit_note_rss(phase, rss, kernel_peak, point.time);
}

void phase_table_start_marks(void) {
    mark_count = ledger_has_spare_room(SIZE_MAX) ? LEDGER_MARKS : MARKS_IN_SMALL_LEDGER;
    mark_table = ledger_append_table(RECORD_MARK, sizeof(struct ledger_mark), mark_count);
    ledger_set_count(mark_table, mark_count);
}

void phase_table_inherit_marks(void) {
    struct ledger_mark *marks = ledger_items(mark_table);
    for (size_t i = 0; i < mark_count; i++)
        marks[i].time = marks[i].rss = marks[i].kernel_peak = 0;
}

// NULL if no mark is waiting.
static struct ledger_mark *earliest_mark(void) {
    struct ledger_mark *marks = ledger_items(mark_table);
    struct ledger_mark *found = NULL;
    for (struct ledger_mark *mark = marks; mark < marks + mark_count; mark++)
        if (__atomic_load_n(&mark->is_waiting, __ATOMIC_ACQUIRE) &&
            (!found || mark->time < found->time))
            found = mark;
    return found;
}

// Another process has written the mark, so nothing in it is trusted.
static void take_mark(const struct ledger_mark *stored, uint64_t calls) {
    struct ledger_mark mark = *stored;
    char name[sizeof mark.name];
    mark.name[sizeof mark.name - 1] = '\0';
    escape_text(name, sizeof name, mark.name, true);
    struct phase_point point = {
        .time = min_u64(max_u64(mark.time, phase_table_present()->start_time), totals_time()),
        .calls = calls};
    if (mark.rss)
        phase_table_note_rss(mark.rss, mark.kernel_peak, point);
    if (name[0])
        phase_table_enter(name, point);
}

NOINLINE void phase_table_take_marks(uint64_t calls) {
    ledger_clear_marks();
    struct ledger_mark *mark;
    for (size_t i = 0; i < mark_count && (mark = earliest_mark()); i++) {
        take_mark(mark, calls);
        __atomic_store_n(&mark->is_waiting, 0, __ATOMIC_RELEASE);
    }
}
