// The verdict of `tvmem ab` on made-up timings.
#include "cli/ab/statistics.h"
#include "harness.h"

// Up to 20% of noise, and one run in ten badly disturbed.
static void sample(double *values, size_t count, double centre, uint64_t *seed) {
    for (size_t i = 0; i < count; i++)
        values[i] = centre *
                    (1 + (double)(harness_random(seed) % 100 + harness_random(seed) % 100) / 1000) *
                    (harness_random(seed) % 10 ? 1 : 3);
}

static int verdicts(size_t count, double ratio, int wanted) {
    uint64_t seed = count;
    double a[32];
    double b[32];
    int found = 0;
    for (int trial = 0; trial < 2000; trial++) {
        sample(a, count, 1, &seed);
        sample(b, count, ratio, &seed);
        found += statistics_compare(a, b, count, 0) == wanted;
    }
    return found;
}

Test(statistics, rarely_finds_a_difference_that_is_not_there) {
    for (size_t count = 1; count <= 31; count += 2)
        cr_assert_geq(verdicts(count, 1, 0), 1994, "%zu runs", count);
}

Test(statistics, finds_a_real_difference_despite_outliers) {
    cr_assert_geq(verdicts(15, 1.5, -1), 1600);
    cr_assert_eq(verdicts(15, 1.5, 1), 0);
}

Test(statistics, ignores_a_steady_but_tiny_difference) {
    const double a[] = {100, 100, 100};
    const double b[] = {102, 102, 102};
    const double c[] = {110, 110, 110};
    cr_assert_eq(statistics_compare(a, b, 3, 0), 0);
    cr_assert_eq(statistics_compare(c, a, 3, 0), 1);
    cr_assert_eq(statistics_compare(c, a, 3, 20), 0);
}

Test(statistics, takes_the_median_of_an_even_count) {
    struct summary summary = statistics_summarize((const double[]){9, 1, 4, 2}, 4);
    cr_assert(summary.median == 3 && summary.least == 1 && summary.most == 9);
}
