// A thread polls the tree, and rests for long enough that each of its jobs keeps to a share of one
// core. It takes no signal and no lock, and never allocates, so it cannot disturb the relay.
#include "tool/supervise/watch/watch.h"

#include "common/os/os.h"
#include "common/os/proc.h"
#include "ledger/format/lineage.h"
#include "ledger/format/notes.h"
#include "tool/model/str.h"
#include "tool/supervise/watch/shared_memory.h"
#include "tool/supervise/watch/sharing.h"

#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>

#define SHORTEST_REST (10 * NS_PER_MS)
#define LONGEST_REST NS_PER_SECOND
#define LONGEST_UNSEARCHED NS_PER_SECOND
#define LINGER (100 * NS_PER_MS)
#define LINGER_WHILE_BUSY (2 * NS_PER_SECOND)
#define LONGEST_UNSCANNED NS_PER_SECOND
#define MIN_SCANNED (256 * KIB)
#define STACK_BYTES (256 * KIB)

// What measuring may take beyond its share: at any time, and to settle a large doubt.
#define ALLOWANCE (30 * NS_PER_MS)
#define LARGE_ALLOWANCE (150 * NS_PER_MS)

enum { PATIENCE_SECONDS = 5 };

// With fewer in the whole run, one look would stand for all of its later half.
enum { MIN_STEADY_LOOKS = 6 };

// Each job takes one part in so many of the time.
enum { POLL_ONE_PART_IN = 200, SEARCH_ONE_PART_IN = 400, MEASURE_ONE_PART_IN = 400 };
enum { SCAN_ONE_PART_IN = 400 };

// A doubt of one part in so many of the sum is worth a measurement.
enum { SMALL_ERROR_BOUND = 50, URGENT_ERROR_BOUND = 4 };

// Up to `sharing` it has no pointers, so that another process can copy it.
struct watch {
    struct tree tree;
    char directory[NOTES_DIRECTORY_BYTES];
    char root[32]; // of a copy: what to put before the run's paths
    int file;      // the memfd that holds it, or -1
    pid_t command, sentinel;
    _Atomic uint64_t reaped_faults;
    bool lacks_high_water;
    pthread_t thread;
    bool started, stopped;
    atomic_int ending;

    struct sharing_sum sum;              // at the last poll
    uint64_t changes;                    // the tree's, then
    struct shared_memory_sum shared_sum; // its part in that
    uint64_t peak_rss, shared_at_peak, files_at_peak;
    uint64_t max_swapped, max_hugetlb;
    uint64_t unsettled; // what the sum may have been, since the last measurement
    uint64_t missed;    // the same, of what no measurement can settle any more
    uint64_t spiked;    // what the sum was, if the spikes between two polls came together

    bool wants_steady;
    uint64_t start_time, duration;
    uint64_t looks; // that the histories hold
    struct history sums, error_bounds, shared_sums;

    uint64_t rest;
    uint64_t rested; // the thread's CPU time when it last lay down, since waking costs too
    bool search_wanted;
    uint64_t searched; // when it last knew of every process
    uint64_t longest_unsearched;
    uint64_t search_time; // from when another is allowed
    uint64_t paid_until;  // when measuring is back within its share
    uint64_t scanned, scan_paid_until;

    // A copy leaves these out.
    struct sharing sharing;
    struct shared_memory shared;
};

static void search_if_due(struct watch *watch) {
    uint64_t now = os_now();
    watch->search_wanted |= tree_try_newest(&watch->tree);
    bool due = now >= watch->search_time + (watch->search_wanted ? 0 : LONGEST_UNSEARCHED);
    watch->longest_unsearched = max_u64(watch->longest_unsearched, now - watch->searched);
    if (!watch->search_wanted)
        watch->searched = now;
    if (!due && !watch->ending)
        return;
    watch->searched = now;
    uint64_t start = os_thread_time();
    watch->search_wanted = !tree_search(&watch->tree);
    watch->search_time =
        now + min_u64((os_thread_time() - start) * SEARCH_ONE_PART_IN, LONGEST_REST);
}

// While the doubt grows, a measurement would soon be out of date, so it waits for a calm.
// The steady RSS also needs those that cannot raise the peak, and cannot wait for ever.
static bool should_measure(const struct watch *watch, struct sharing_sum sum) {
    uint64_t debt = excess(watch->paid_until, os_now()) / MEASURE_ONE_PART_IN;
    bool calm = excess(sum.error_bound, watch->sum.error_bound) < sum.bytes / 1000;
    if (watch->wants_steady && !debt && sum.error_bound > sum.bytes / SMALL_ERROR_BOUND)
        return true;
    if ((sum.bytes + sum.error_bound <= watch->peak_rss && !watch->wants_steady) ||
        sum.error_bound < sum.bytes / (calm ? SMALL_ERROR_BOUND : URGENT_ERROR_BOUND))
        return false;
    return debt < (calm ? LARGE_ALLOWANCE : ALLOWANCE);
}

static void scan_if_due(struct watch *watch) {
    uint64_t now = os_now();
    uint64_t change = shared_memory_poll(&watch->shared, &watch->tree);
    uint64_t debt = excess(watch->scan_paid_until, now) / SCAN_ONE_PART_IN;
    bool is_large = change >= watch->sum.bytes / SMALL_ERROR_BOUND;
    bool is_due = change >= MIN_SCANNED ? debt < (is_large ? LARGE_ALLOWANCE : ALLOWANCE)
                                        : !debt && now >= watch->scanned + LONGEST_UNSCANNED;
    if (!is_due)
        return;
    uint64_t start = os_thread_time();
    shared_memory_scan(&watch->shared, &watch->tree);
    watch->tree.lost_track |= watch->shared.is_full;
    watch->scanned = now;
    watch->scan_paid_until =
        max_u64(watch->scan_paid_until, now) + (os_thread_time() - start) * SCAN_ONE_PART_IN;
}

static struct sharing_sum estimate(struct watch *watch) {
    struct sharing_sum sum = sharing_estimate(&watch->sharing, &watch->tree);
    watch->shared_sum = shared_memory_estimate(&watch->shared, &watch->tree);
    sum.shared = watch->shared_sum.bytes;
    sum.bytes += sum.shared;
    return sum;
}

static struct sharing_sum measure(struct watch *watch) {
    // What has been given back since cannot be measured any more.
    if (watch->unsettled > watch->sum.bytes + watch->sum.error_bound)
        watch->missed = max_u64(watch->missed, watch->unsettled);
    uint64_t start = os_thread_time();
    sharing_measure(&watch->sharing, &watch->shared.tmpfs, &watch->tree);
    watch->paid_until =
        max_u64(watch->paid_until, os_now()) + (os_thread_time() - start) * MEASURE_ONE_PART_IN;
    watch->unsettled = 0;
    return estimate(watch);
}

// What the live programs may have added between the two polls.
struct gains {
    uint64_t of_old, of_new;
    uint64_t lost;    // from each one's highest since the earlier poll
    uint64_t highest; // what the sum has surely reached
};

// A process whose high-water mark has risen was that high between the two polls. The others had at
// least what they had at one of them.
static struct gains find_gains(const struct watch *watch, struct sharing_sum sum) {
    const struct tree *tree = &watch->tree;
    struct gains gains = {.highest = sum.bytes};
    for (const struct tree_program *one = tree->live; one < tree->live + tree->live_count; one++) {
        uint64_t now = tree_rss(&one->usage);
        uint64_t before = tree_rss(&one->usage_before);
        bool has_risen = one->usage.peak_rss > one->usage_before.peak_rss;
        uint64_t max = has_risen ? one->usage.peak_rss : now;
        gains.lost += excess(max_u64(max, before), now);
        if (one->usage_before.peak_rss)
            gains.of_old += excess(max, before);
        else
            gains.of_new += excess(max, one->share.shared);
        // It may have mapped shared memory that the sum has already.
        uint64_t mappable = excess(watch->shared_sum.bytes, one->usage.shared);
        uint64_t with_others = min_u64(watch->sum.bytes + excess(max, before),
                                       sum.bytes + excess(max, now + mappable));
        gains.highest = max_u64(gains.highest, max_u64(with_others, one->usage.peak_rss));
    }
    return gains;
}

// A program that has ended since the last poll may have lived to see the others' gains.
static void note_ended(struct watch *watch, struct gains gains) {
    struct tree *tree = &watch->tree;
    for (struct tree_program *one = tree->ended; one < tree->ended + tree->ended_count; one++) {
        if (one->run_rss)
            continue;
        one->run_rss = max_u64(watch->sum.bytes + gains.of_old + gains.of_new, 1);
        watch->spiked = max_u64(watch->spiked, watch->sum.bytes + gains.of_old);
    }
}

// Bytes that no look can have seen as resident: those of a process that came and went between two,
// those that were swapped out, and shared memory that has not been scanned.
static uint64_t count_unseen(struct watch *watch) {
    struct tree *tree = &watch->tree;
    uint64_t swapped = 0;
    uint64_t hugetlb = 0;
    for (size_t i = 0; i < tree->live_count; i++) {
        swapped += tree->live[i].usage.swapped;
        hugetlb = max_u64(hugetlb, tree->live[i].usage.hugetlb);
    }
    watch->max_swapped = max_u64(watch->max_swapped, swapped);
    watch->max_hugetlb = max_u64(watch->max_hugetlb, hugetlb);
    tree->reaped_faults += atomic_exchange(&watch->reaped_faults, 0);
    return tree_take_unseen_faults(tree) * os_page_bytes() + swapped +
           watch->shared_sum.error_bound;
}

// After each poll.
static void take_in(struct watch *watch, struct sharing_sum sum) {
    struct gains gains = find_gains(watch, sum);
    if (gains.highest > watch->peak_rss) { // which may have been between the two polls
        watch->peak_rss = gains.highest;
        watch->shared_at_peak = max_u64(watch->sum.shared, sum.shared);
        watch->files_at_peak = max_u64(watch->sum.files, sum.files);
    }
    watch->spiked = max_u64(watch->spiked, sum.bytes + count_unseen(watch));
    uint64_t if_gains_came_first =
        min_u64(watch->sum.bytes + gains.of_old + gains.of_new, sum.bytes + gains.lost);
    watch->spiked = max_u64(watch->spiked, if_gains_came_first);
    if (watch->changes != watch->tree.changes)
        note_ended(watch, gains);
    watch->changes = watch->tree.changes;
    watch->sum = sum;
}

static void remember(struct watch *watch) {
    uint64_t time = os_now() - watch->start_time;
    history_note(&watch->sums, time, watch->sum.bytes);
    history_note(&watch->error_bounds, time, watch->sum.error_bound);
    history_note(&watch->shared_sums, time, watch->shared_sum.bytes);
    watch->duration = time;
    watch->looks++;
}

static void look(struct watch *watch) {
    struct tree *tree = &watch->tree;
    size_t live_before = tree->live_count;
    tree_poll(tree);
    uint64_t rest = min_u64((os_thread_time() - watch->rested) * POLL_ONE_PART_IN, LONGEST_REST);
    watch->rest = max_u64((3 * watch->rest + rest) / 4, SHORTEST_REST);
    if (tree->live_count < live_before)
        watch->missed = max_u64(watch->missed, watch->unsettled);
    search_if_due(watch);
    scan_if_due(watch);
    struct sharing_sum sum = estimate(watch);
    bool measures = should_measure(watch, sum);
    take_in(watch, sum);
    // Measuring polls again, and may take long.
    if (measures) {
        size_t live_at_search = tree->live_count;
        sum = measure(watch);
        take_in(watch, sum);
        watch->search_wanted |= tree->live_count < live_at_search; // it may have left a child
    }
    watch->unsettled = max_u64(watch->unsettled, sum.bytes + sum.error_bound);
    watch->rested = os_thread_time();
}

// One that is busy may only be slow to end, as on a machine under load.
static bool should_linger(const struct watch *watch, uint64_t waited) {
    const struct tree *tree = &watch->tree;
    for (size_t i = 0; i < tree->live_count; i++)
        if (!tree->live[i].is_asleep && waited < LINGER_WHILE_BUSY)
            return true;
    return (tree->live_count || watch->search_wanted) && waited < LINGER;
}

static void *keep_watch(void *context) {
    struct watch *watch = context;
    tree_start(&watch->tree, watch->command, watch->sentinel);
    while (!watch->ending) {
        look(watch);
        remember(watch);
        os_wait(&watch->ending, false, watch->rest);
    }
    remember(watch); // the last look holds until the command's end
    look(watch);
    for (uint64_t start = os_now(); should_linger(watch, os_now() - start);) {
        os_wait(&watch->ending, true, SHORTEST_REST);
        look(watch);
    }
    return NULL;
}

// The memfd is found by its name, among the descriptors of the processes that this user may read.

// The size tells that of another version of tvmem.
static char *name_of(uint64_t run, size_t size) {
    return str_format("tvmem-%016" PRIx64 "-%zu", run, size);
}

// Zeroed memory, or NULL. `file` is for the caller to close. It is -1 if no memfd can be had, and
// the memory is then private.
static void *published_map(uint64_t run, size_t size, int *file) {
    OWNED_TEXT *name = name_of(run, size);
    *file = os_limit(RLIMIT_FSIZE) >= size ? memfd_create(name, MFD_CLOEXEC) : -1;
    bool has_room = *file >= 0 && ftruncate(*file, (off_t)size) == 0;
    void *pages = has_room ? os_map_file(*file, size) : NULL;
    if (pages)
        return pages;
    if (*file >= 0)
        close(*file);
    *file = -1;
    return os_map(size);
}

struct search {
    const char *link;
    void *copy;
    size_t wanted;
    bool found;
    pid_t keeper;
};

static void copy_if_named(int folder, const char *name, void *context) {
    struct search *search = context;
    char link[128] = "";
    if (readlinkat(folder, name, link, sizeof link - 1) <= 0 || strcmp(link, search->link) != 0)
        return;
    int file = openat(folder, name, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return;
    search->found = read(file, search->copy, search->wanted) == (ssize_t)search->wanted;
    close(file);
}

// A tvmem that keeps watch has two threads.
static void seek_keeper(pid_t pid, void *context) {
    struct search *search = context;
    struct proc_stat stat;
    if (search->found || !proc_stat(pid, &stat) || stat.threads != 2)
        return;
    proc_each_descriptor(pid, copy_if_named, search);
    search->keeper = search->found ? pid : 0;
}

// Copies the first `wanted` bytes of what was mapped for this run and size. Returns the process
// that keeps it, or 0.
static pid_t published_copy(uint64_t run, size_t size, void *copy, size_t wanted) {
    OWNED_TEXT *name = name_of(run, size);
    OWNED_TEXT *link = str_format("/memfd:%s (deleted)", name);
    struct search search = {.link = link, .copy = copy, .wanted = wanted};
    proc_each_process(seek_keeper, &search);
    return search.keeper;
}

struct watch *watch_prepare(const char *directory) {
    int file;
    struct watch *watch = published_map(lineage_run_of_directory(directory), sizeof *watch, &file);
    if (watch)
        watch->file = file;
    if (!watch || !tree_prepare(&watch->tree)) {
        watch_free(watch);
        return NULL;
    }
    snprintf(watch->directory, sizeof watch->directory, "%s", directory);
    watch->lacks_high_water = !os_memory(0).peak_rss;
    shared_memory_prepare(&watch->shared, watch->directory);
    return watch;
}

struct watch *watch_copy_live(uint64_t run) {
    struct watch *copy = os_map(sizeof *copy);
    if (!copy)
        return NULL;
    pid_t keeper = published_copy(run, sizeof *copy, copy, offsetof(struct watch, sharing));
    copy->file = -1;
    copy->started = true;
    copy->stopped = true;
    snprintf(copy->root, sizeof copy->root, "/proc/%d/root", keeper);
    if (keeper && copy->looks)
        return copy;
    watch_free(copy);
    return NULL;
}

void watch_note_reaped(struct watch *watch, uint64_t faults) {
    if (watch)
        watch->reaped_faults += faults;
}

void watch_want_steady(struct watch *watch) {
    if (watch)
        watch->wants_steady = true;
}

void watch_start(struct watch *watch, pid_t command, pid_t sentinel) {
    pthread_attr_t attributes;
    if (!watch || pthread_attr_init(&attributes) != 0)
        return;
    watch->command = command;
    watch->sentinel = sentinel;
    watch->searched = watch->start_time = os_now();
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    watch->started = pthread_create(&watch->thread, &attributes, keep_watch, watch) == 0;
    pthread_attr_destroy(&attributes);
}

// Reading a process can block for as long as that process does, as on a dead file server.
void watch_stop(struct watch *watch) {
    if (!watch || !watch->started)
        return;
    watch->ending = true;
    os_wake(&watch->ending);
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += PATIENCE_SECONDS;
    watch->stopped = pthread_timedjoin_np(watch->thread, NULL, &deadline) == 0;
}

bool watch_result(const struct watch *watch, struct watch_result *result) {
    if (!watch || !watch->stopped || watch->tree.lost_track)
        return false;
    bool is_live = watch->root[0];
    uint64_t missed = max_u64(watch->missed, is_live ? watch->unsettled : 0);
    *result = (struct watch_result){.peak_rss = watch->peak_rss,
                                    .max_rss = max_u64(watch->spiked, missed),
                                    .longest_unsearched = watch->longest_unsearched,
                                    .tree = &watch->tree,
                                    .root = watch->root,
                                    .directory = watch->directory,
                                    .shared_at_peak = watch->shared_at_peak,
                                    .files_at_peak = watch->files_at_peak,
                                    .swapped = watch->max_swapped,
                                    .hugetlb = watch->max_hugetlb,
                                    .start_time = watch->start_time,
                                    .duration = watch->duration,
                                    .shared = &watch->shared_sums,
                                    .lacks_high_water = watch->lacks_high_water};
    if (watch->wants_steady && watch->looks >= MIN_STEADY_LOOKS) {
        result->steady_rss = history_later_median(&watch->sums);
        result->steady_error_bound = history_later_median(&watch->error_bounds);
    }
    return true;
}

void watch_free(struct watch *watch) {
    if (!watch || watch->started != watch->stopped)
        return;
    if (watch->file >= 0)
        close(watch->file);
    os_unmap(watch, sizeof *watch);
}
