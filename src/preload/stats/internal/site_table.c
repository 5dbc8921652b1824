// Owns the ledger's sites: a table of overflow entries, and a record for each other site.
#include "preload/stats/internal/site_table.h"

#include "common/base/log.h"
#include "common/os/lock.h"
#include "ledger/format/site_key.h"
#include "ledger/write/index.h"
#include "ledger/write/intern.h"
#include "ledger/write/writer.h"
#include "preload/stats/internal/levels.h"

static ledger_ref overflow_table;
static struct ledger_index sites;
static unsigned limit;

void site_table_start(unsigned most_sites) {
    limit = most_sites;
    overflow_table = ledger_append_table(RECORD_SITE, sizeof(struct ledger_site), LEDGER_SCOPES);
}

static struct ledger_site *overflow_of(uint32_t scope) {
    return (struct ledger_site *)ledger_items(overflow_table) + scope % LEDGER_SCOPES;
}

static struct ledger_site new_site(const struct ledger_site_key *key) {
    return (struct ledger_site){
        .key_size = sizeof *key, .key = *key, .most_touched = LEDGER_UNKNOWN};
}

void site_table_add_scope(uint32_t scope) {
    DEBUG_ASSERT(scope == ledger_record(overflow_table)->count);
    *overflow_of(scope) = new_site(&(struct ledger_site_key){.scope = scope});
    ledger_set_count(overflow_table, scope + 1);
}

void site_table_warn_of_stall(void) {
    int cause = ledger_take_stall_cause();
    if (cause == LEDGER_FULL)
        log_warn("the ledger is full; new sites are folded into one entry per scope");
    else if (cause)
        log_warn("the ledger cannot grow (%s); until it can, new sites are folded into one entry "
                 "per scope",
                 strerrordesc_np(cause));
}

static struct ledger_site *fold(uint32_t scope) {
    static bool told_full;
    site_table_warn_of_stall();
    if (sites.count >= limit && !told_full) {
        told_full = true;
        log_note("the site table is full at %u entries; later sites are folded into one entry per "
                 "scope (raise TVMEM_SITES to see them)",
                 limit);
    }
    return overflow_of(scope);
}

NOINLINE static ledger_ref add(const struct ledger_site_key *key) {
    if (sites.count >= limit || !index_make_room(&sites))
        return 0;
    struct ledger_site site = new_site(key);
    ledger_ref ref = ledger_append(RECORD_SITE, &site, sizeof site, 1);
    if (ref)
        index_add(&sites, site_key_hash(key), ref);
    if (sites.count >= limit)
        intern_close(); // texts and stacks serve only to describe new sites
    return ref;
}

static bool has_key(ledger_ref ref, const void *key) {
    const struct ledger_site *site = ledger_items(ref);
    return site_key_equal(&site->key, key);
}

NOINLINE struct ledger_site *site_table_get(const struct ledger_site_key *key) {
    ASSERT_LOCKED();
    if (site_key_is_overflow(key) || key->native_stack == INTERN_NO_ROOM ||
        key->python_stack == INTERN_NO_ROOM)
        return fold(key->scope);
    ledger_ref ref = index_find(&sites, site_key_hash(key), has_key, key);
    if (!ref)
        ref = add(key);
    return LIKELY(ref) ? ledger_items(ref) : fold(key->scope);
}

static void visit_record(ledger_ref ref, void *visitor) {
    site_table_visitor *visit = *(site_table_visitor **)visitor;
    visit(ledger_items(ref));
}

void site_table_each(site_table_visitor *visit) {
    for (uint32_t scope = 0; scope < levels_scope_count(); scope++)
        visit(overflow_of(scope));
    index_each(&sites, visit_record, &visit);
}
