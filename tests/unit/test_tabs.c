// Small tensors against a simple model. They pass between threads, among blocks of other kinds.
#include "harness.h"
#include "reports.h"
#include "runtime/phases.h"

#include <pthread.h>
#include <string.h>

enum { THREADS = 4, SLOTS = 96, STEPS = 40000, STEPS_A_TURN = 50, PHASES = 3 };

static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
static struct slot {
    pthread_mutex_t mutex;
    unsigned char *pointer;
    size_t size;
    enum ledger_role role;
} slots[SLOTS];

static bool take_turns;
static size_t phase;
static uint64_t peaks[PHASES], tensor_peak; // kept only while threads take turns
static _Atomic uint64_t live, tensor_live, allocations, put_on_a_tab;

static void fill(struct slot *slot, uint64_t *seed) {
    bool is_storage = harness_random(seed) % 64 == 0;
    slot->role = is_storage ? ROLE_STORAGE : ROLE_TENSOR;
    slot->size = (size_t)64 << harness_random(seed) % 6;
    unsigned made = thread_get()->small.made;
    slot->pointer = is_storage ? harness_alloc(ROLE_STORAGE, slot->size, 64, 0)
                               : harness_alloc_shaped((int64_t)slot->size);
    put_on_a_tab += thread_get()->small.made - made;
    memset(slot->pointer, (int)(slot - slots), slot->size);
    allocations++;
    live += slot->size;
    tensor_live += is_storage ? 0 : slot->size;
}

static void empty(struct slot *slot) {
    cr_assert(slot->pointer[0] == slot - slots && slot->pointer[slot->size - 1] == slot - slots);
    if (slot->role == ROLE_TENSOR)
        harness_free_shaped(slot->pointer);
    else
        harness_free(slot->role, slot->pointer);
    slot->pointer = NULL;
    live -= slot->size;
    tensor_live -= slot->role == ROLE_TENSOR ? slot->size : 0;
}

// Most steps keep to a few slots of the thread's own, so that many tensors die young.
static void step(size_t thread, uint64_t *seed) {
    bool strays = harness_random(seed) % 8 == 0;
    struct slot *slot =
        &slots[strays ? harness_random(seed) % SLOTS : 4 * thread + harness_random(seed) % 4];
    pthread_mutex_lock(&slot->mutex);
    if (slot->pointer)
        empty(slot);
    else
        fill(slot, seed);
    pthread_mutex_unlock(&slot->mutex);
}

static void take_a_turn(size_t thread, uint64_t *seed) {
    pthread_mutex_lock(&turn);
    if (harness_random(seed) % 200 == 0) {
        phase = harness_random(seed) % PHASES;
        phases_begin((char[2]){(char)('a' + phase)});
    }
    for (int i = 0; i <= STEPS_A_TURN; i++) {
        if (i)
            step(thread, seed);
        peaks[phase] = max_u64(peaks[phase], live);
        tensor_peak = max_u64(tensor_peak, tensor_live);
    }
    pthread_mutex_unlock(&turn);
}

static void *work(void *number) {
    size_t thread = (uintptr_t)number;
    uint64_t seed = thread + 1;
    for (int i = 0; i < STEPS; i += take_turns ? STEPS_A_TURN : 1)
        (take_turns ? take_a_turn : step)(thread, &seed);
    return NULL;
}

static json_t *run(size_t threads) {
    pthread_t ids[THREADS];
    harness_start("jemalloc", "bump");
    phases_begin("a");
    for (size_t i = 0; i < SLOTS; i++)
        pthread_mutex_init(&slots[i].mutex, NULL);
    for (size_t i = 1; i < threads; i++)
        pthread_create(&ids[i], NULL, work, (void *)i);
    work(NULL); // whose tab is left as it is, as if the process had been killed
    for (size_t i = 1; i < threads; i++)
        pthread_join(ids[i], NULL);

    json_t *report = harness_report();
    const json_t *totals = json_object_get(report, "totals");
    const json_t *sites = json_object_get(report, "sites");
    uint64_t at_peak = 0;
    for (size_t i = 0; i < json_array_size(sites); i++)
        at_peak += number(json_array_get(sites, i), "bytes_at_peak");
    cr_assert_eq(at_peak, number(totals, "peak_bytes"));
    cr_assert_eq(number(totals, "allocations"), allocations);
    cr_assert_eq(number(totals, "live_bytes"), live);
    cr_assert_gt(put_on_a_tab, allocations / 2);
    return report;
}

static void assert_exact_peaks(size_t threads) {
    take_turns = true;
    json_t *report = run(threads);
    const json_t *phases = json_object_get(report, "phases");
    size_t compared = 0;
    for (size_t i = 0; i < json_array_size(phases); i++) {
        const json_t *one = json_array_get(phases, i);
        const char *name = text(one, "name");
        if (name[1])
            continue;
        cr_assert_eq(number(json_object_get(one, "totals"), "peak_bytes"), peaks[name[0] - 'a']);
        compared++;
    }
    cr_assert_gt(compared, 1);
    const json_t *scopes = json_object_get(report, "scopes");
    const json_t *first = json_array_get(scopes, 0);
    const json_t *tensors =
        strcmp(text(first, "role"), "tensor") == 0 ? first : json_array_get(scopes, 1);
    cr_assert_eq(number(tensors, "peak_bytes"), tensor_peak);
    json_decref(report);
}

Test(tabs, the_peaks_are_exact_on_one_thread) {
    assert_exact_peaks(1);
}

Test(tabs, the_peaks_are_exact_on_threads_that_take_turns) {
    assert_exact_peaks(THREADS);
}

Test(tabs, the_counts_are_exact_on_threads_that_race) {
    json_decref(run(THREADS));
}
