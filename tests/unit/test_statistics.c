// The verdict and the steady RSS of `tvmem ab`, on simulated runs. TVMEM_TEST_POWER=N makes N
// trials of each case, and prints the figures of docs/ab.md.
#include "harness.h"
#include "tool/commands/ab/statistics.h"
#include "tool/supervise/watch/history.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { FEWEST = STATISTICS_MIN_RUNS, MAX = 15, SMALL_TRIALS = 300 };

#define RISK statistics_risk(1)

struct machine {
    const char *name;
    double noise;     // the standard deviation of a run's logarithm
    double drift;     // the same, of the step from one round's speed to the next
    double disturbed; // the share of runs that take 1.5 to 3 times as long
    bool is_memory;
};

static const struct machine quiet = {"time, 0.5% noise", .noise = 0.005};
static const struct machine usual = {"time, 2% noise", .noise = 0.02};
static const struct machine drifting = {"time, 2% noise, drift", .noise = 0.02, .drift = 0.2};
static const struct machine busy = {"time, 2% noise, drift, outliers", .noise = 0.02, .drift = 0.2,
                                    .disturbed = 0.05};
static const struct machine noisy = {"time, 10% noise", .noise = 0.1};
static const struct machine memory = {"RSS, 0.5% noise", .noise = 0.005, .is_memory = true};
static const struct machine *const machines[] = {&quiet, &usual, &drifting, &busy, &noisy, &memory};

static const double ratios[] = {1, 1.035, 1.1, 1.25, 2};

static double uniform(uint64_t *seed) {
    return ((double)harness_random(seed) + 0.5) / 0x1p31;
}

static double normal(uint64_t *seed) {
    double radius = sqrt(-2 * log(uniform(seed)));
    return radius * cos(2 * M_PI * uniform(seed));
}

static double one_run(const struct machine *machine, uint64_t *seed) {
    double time = exp(machine->noise * normal(seed));
    return uniform(seed) < machine->disturbed ? time * 1.5 * (1 + uniform(seed)) : time;
}

struct rounds {
    double values[STATISTICS_MAX_RUNS], baseline[STATISTICS_MAX_RUNS];
};

static struct pairs simulate(struct rounds *rounds, const struct machine *machine, double ratio,
                             size_t count, uint64_t *seed) {
    double speed = 1;
    for (size_t i = 0; i < count; i++) {
        speed *= exp(machine->drift * normal(seed));
        rounds->values[i] = speed * ratio * one_run(machine, seed);
        rounds->baseline[i] = speed * one_run(machine, seed);
    }
    return (struct pairs){rounds->values, rounds->baseline, count, .resolution = 1e-9,
                          .disturbable = !machine->is_memory};
}

// Shares of the trials.
struct tally {
    double right;   // level if the ratio is 1, and otherwise higher
    double wrong;   // any other verdict but inconclusive
    double covered; // the interval holds the true ratio
};

static int trials(void) {
    const char *wanted = getenv("TVMEM_TEST_POWER");
    return wanted ? (int)strtol(wanted, NULL, 10) : SMALL_TRIALS;
}

// Indexed by runs. Each trial is judged after each of its rounds, so that one more run is the only
// difference between two tallies.
static void tally_case(struct tally *tallies, const struct machine *machine, double ratio,
                       uint64_t *seed) {
    static struct rounds rounds;
    int count = trials();
    enum verdict truth = ratio == 1 ? VERDICT_LEVEL : VERDICT_HIGHER;
    for (int trial = 0; trial < count; trial++) {
        struct pairs pairs = simulate(&rounds, machine, ratio, MAX, seed);
        for (pairs.count = FEWEST; pairs.count <= MAX; pairs.count++) {
            struct comparison found = statistics_compare(&pairs, RISK);
            struct tally *tally = &tallies[pairs.count];
            bool decided = found.verdict != VERDICT_INCONCLUSIVE;
            tally->right += (double)(found.verdict == truth) / count;
            tally->wrong += (double)(decided && found.verdict != truth) / count;
            tally->covered += (double)(found.low <= ratio && ratio <= found.high) / count;
        }
    }
}

static void print_case(const struct tally *tallies, const struct machine *machine, double ratio) {
    double wrong = 0;
    double covered = 1;
    printf("| %s | %g |", machine->name, ratio);
    for (size_t runs = FEWEST; runs <= MAX; runs++) {
        if (runs <= 7 || runs % 5 == 0)
            printf(" %.0f |", 100 * tallies[runs].right);
        wrong = fmax(wrong, tallies[runs].wrong);
        covered = fmin(covered, tallies[runs].covered);
    }
    printf(" %.1f | %.1f |\n", 100 * wrong, 100 * covered);
    fflush(stdout);
}

// Three standard errors of a share that is truly `share`, in so many cases of trials.
static double chance(double share, size_t cases) {
    return 3 * sqrt(share * (1 - share) / (trials() * (double)cases));
}

Test(statistics, errs_rarely_and_gains_power_with_every_run) {
    uint64_t seed = 1;
    struct tally totals[MAX + 1] = {0};
    double false_alarms[MAX + 1] = {0};
    const size_t level_cases = COUNT_OF(machines);
    const size_t cases = level_cases * COUNT_OF(ratios);
    for (size_t i = 0; i < cases; i++) {
        const struct machine *machine = machines[i / COUNT_OF(ratios)];
        double ratio = ratios[i % COUNT_OF(ratios)];
        struct tally tallies[MAX + 1] = {0};
        tally_case(tallies, machine, ratio, &seed);
        if (getenv("TVMEM_TEST_POWER"))
            print_case(tallies, machine, ratio);
        for (size_t runs = FEWEST; runs <= MAX; runs++) {
            const struct tally *tally = &tallies[runs];
            cr_assert_leq(tally->wrong, RISK + 2 * chance(RISK, 1), "%s, ratio %g, %zu runs",
                          machine->name, ratio, runs);
            cr_assert_geq(tally->right, tallies[runs - 1].right - 0.005 - chance(0.03, 1),
                          "%s, ratio %g, %zu runs", machine->name, ratio, runs);
            totals[runs].right += tally->right / (double)cases;
            totals[runs].covered += tally->covered / (double)cases;
            if (ratio == 1)
                false_alarms[runs] += tally->wrong / (double)level_cases;
            else
                totals[runs].wrong += tally->wrong / (double)(cases - level_cases);
        }
    }
    for (size_t runs = FEWEST; runs <= MAX; runs++) {
        cr_assert_gt(totals[runs].right, totals[runs - 1].right, "%zu runs", runs);
        cr_assert_geq(totals[runs].covered, 1 - RISK - chance(RISK, cases), "%zu runs", runs);
        cr_assert_leq(totals[runs].wrong, RISK / 10, "%zu runs", runs);
        cr_assert_leq(false_alarms[runs], RISK + chance(RISK, level_cases), "%zu runs", runs);
    }
}

static double power(const struct machine *machine, double ratio, size_t runs) {
    struct tally tallies[MAX + 1] = {0};
    tally_case(tallies, machine, ratio, &(uint64_t){2});
    return tallies[runs].right;
}

Test(statistics, tells_what_matters_in_few_runs) {
    cr_assert_geq(power(&drifting, 2, 3), 0.98);
    cr_assert_geq(power(&busy, 2, 7), 0.95);
    cr_assert_geq(power(&noisy, 2, 7), 0.98);
    cr_assert_geq(power(&drifting, 1.1, 7), 0.95);
    cr_assert_geq(power(&quiet, 1, 7), 0.98);
}

// The share of inconclusive trials that reach a verdict when they are repeated as advised.
static double advice_success(const struct machine *machine, double ratio, size_t runs) {
    static struct rounds rounds;
    uint64_t seed = 3;
    int advised = 0;
    int decided = 0;
    for (int trial = trials(); trial > 0; trial--) {
        struct pairs pairs = simulate(&rounds, machine, ratio, runs, &seed);
        if (statistics_compare(&pairs, RISK).verdict != VERDICT_INCONCLUSIVE)
            continue;
        size_t needed = statistics_runs_needed(&pairs, RISK);
        cr_assert_gt(needed, runs);
        pairs = simulate(&rounds, machine, ratio, min_u64(needed, STATISTICS_MAX_RUNS), &seed);
        advised++;
        decided += statistics_compare(&pairs, RISK).verdict != VERDICT_INCONCLUSIVE;
    }
    double success = (double)decided / advised;
    if (getenv("TVMEM_TEST_POWER"))
        printf("advice after %zu runs, %s, ratio %g: %.0f%%\n", runs, machine->name, ratio,
               100 * success);
    return success;
}

Test(statistics, the_runs_that_it_asks_for_mostly_tell) {
    cr_assert_geq(advice_success(&usual, 1, 7), 0.7);
    cr_assert_geq(advice_success(&usual, 1.1, 3), 0.7);
    cr_assert_geq(advice_success(&busy, 1, 7), 0.4);
    cr_assert_geq(advice_success(&noisy, 1.25, 7), 0.7);
}

static const double hundreds[] = {100, 100, 100, 100, 100, 100, 100};

static struct pairs against_hundreds(const double *values, size_t count) {
    return (struct pairs){values, hundreds, count, .resolution = 0.01, .disturbable = true};
}

static enum verdict verdict_on(const double *values, size_t count) {
    struct pairs pairs = against_hundreds(values, count);
    return statistics_compare(&pairs, RISK).verdict;
}

Test(statistics, asks_for_no_more_runs_than_the_noise_needs) {
    // A spread of 2.2% about 1 fits into 3% with (3.5 + 1) * 2.2 / sqrt(n), from 11 or 12 runs.
    struct pairs pairs = against_hundreds((const double[]){97.8, 100, 102.2}, 3);
    size_t needed = statistics_runs_needed(&pairs, RISK);
    cr_assert(needed == 11 || needed == 12, "%zu", needed);
    pairs = against_hundreds((const double[]){50, 100, 200}, 3);
    cr_assert_eq(statistics_runs_needed(&pairs, RISK), STATISTICS_MAX_RUNS + 1);
}

Test(statistics, one_disturbed_run_neither_makes_a_difference_nor_hides_one) {
    const double same[] = {900, 100.1, 100.3, 99.9, 100.2, 99.7, 100};
    const double doubled[] = {20, 200, 201, 199, 202, 198, 200};
    cr_assert_eq(verdict_on(same, 3), VERDICT_INCONCLUSIVE);
    cr_assert_eq(verdict_on(same, 4), VERDICT_INCONCLUSIVE);
    cr_assert_eq(verdict_on(same, 7), VERDICT_LEVEL);
    for (size_t runs = 4; runs <= COUNT_OF(doubled); runs++)
        cr_assert_eq(verdict_on(doubled, runs), VERDICT_HIGHER, "%zu runs", runs);
}

Test(statistics, a_stray_rss_is_the_programs_own) {
    struct pairs pairs = against_hundreds((const double[]){200, 100, 100, 100, 100, 100, 100}, 7);
    pairs.disturbable = false;
    cr_assert_eq(statistics_compare(&pairs, RISK).verdict, VERDICT_INCONCLUSIVE);
}

Test(statistics, runs_that_agree_exactly_still_get_an_interval) {
    cr_assert_eq(verdict_on((const double[]){102, 102, 102}, 3), VERDICT_LEVEL);
    cr_assert_eq(verdict_on((const double[]){104, 104, 104}, 3), VERDICT_HIGHER);
    cr_assert_eq(verdict_on((const double[]){96, 96, 96}, 3), VERDICT_LOWER);
    struct pairs coarse = against_hundreds(hundreds, 3);
    coarse.resolution = 1;
    cr_assert_eq(statistics_compare(&coarse, RISK).verdict, VERDICT_INCONCLUSIVE);
}

Test(statistics, one_or_two_runs_give_a_ratio_and_no_verdict) {
    for (size_t runs = 1; runs < FEWEST; runs++) {
        struct pairs pairs = against_hundreds((const double[]){200, 200}, runs);
        struct comparison found = statistics_compare(&pairs, RISK);
        cr_assert(fabs(found.ratio - 2) < 1e-9 && isnan(found.low) && isnan(found.high));
        cr_assert_eq(found.verdict, VERDICT_INCONCLUSIVE);
        cr_assert_eq(statistics_runs_needed(&pairs, RISK), FEWEST);
    }
}

Test(statistics, critical_values_match_the_published_table) {
    static const double table[][3] = {{0.05, 1, 12.706}, {0.01, 2, 9.925},   {0.001, 3, 12.924},
                                      {0.01, 6, 3.707},  {0.001, 15, 4.073}, {0.05, 120, 1.980}};
    for (size_t i = 0; i < COUNT_OF(table); i++)
        cr_assert_lt(fabs(statistics_critical_t(table[i][0], (size_t)table[i][1]) - table[i][2]),
                     0.001);
}

Test(statistics, takes_the_median_of_an_even_count) {
    struct summary summary = statistics_summarize((const double[]){9, 1, 4, 2}, 4);
    cr_assert(summary.median == 3 && summary.min == 1 && summary.max == 9);
}

// It loads in the first half and tears down in the last fifth. The many looks at a burst between
// the two must not outweigh the one at the level that lasts.
Test(statistics, the_steady_figure_goes_by_time_in_a_run_of_any_length) {
    for (uint64_t part = NS_PER_MS; part < 100000 * NS_PER_SECOND; part *= 3) {
        struct history history = {0};
        history_note(&history, 0, 900);
        history_note(&history, 50 * part, 240);
        for (uint64_t at = 70; at < 80; at++)
            history_note(&history, at * part, 500 + at);
        history_note(&history, 80 * part, 10);
        history_note(&history, 100 * part, 0);
        cr_assert_eq(history_later_median(&history), 240);
    }
}
