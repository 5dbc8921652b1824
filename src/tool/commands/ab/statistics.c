// Student's confidence interval for the logarithm of each round's ratio. Whatever slowed a whole
// round cancels in that ratio.
//
// One disturbed run could widen the interval until it hid even a doubling. So it is also computed
// without one outlier, without two, and with a trimmed mean, and the narrowest is used. Each method
// has a fixed share of the risk, so picking the narrowest does not raise the total.
#include "tool/commands/ab/statistics.h"

#include "tool/model/memory.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

// The chance of a false alarm in all comparisons together.
#define WHOLE_RISK 0.01

// Each method's share of the risk: by the number of outliers left out, and for the trimmed mean.
static const double share_without[] = {0.5, 0.2, 0.1};
#define SHARE_TRIMMED 0.2

static int compare_doubles(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

struct summary statistics_summarize(const double *values, size_t count) {
    double *sorted = memcpy(memory_alloc(count, sizeof *sorted), values, count * sizeof *sorted);
    qsort(sorted, count, sizeof *sorted, compare_doubles);
    struct summary summary = {(sorted[count / 2] + sorted[(count - 1) / 2]) / 2, sorted[0],
                              sorted[count - 1]};
    free(sorted);
    return summary;
}

// The probability that |t| is below sqrt(freedom) * tan(angle). For whole degrees of freedom, that
// is a finite series.
static double probability_within(double angle, size_t freedom) {
    bool odd = freedom % 2;
    double cosine = cos(angle);
    double term = odd ? cosine : 1;
    double sum = 0;
    for (size_t power = odd; power + 2 <= freedom; power += 2) {
        sum += term;
        term *= cosine * cosine * (double)(power + 1) / (double)(power + 2);
    }
    return odd ? M_2_PI * (angle + sin(angle) * sum) : sin(angle) * sum;
}

double statistics_critical_t(double risk, size_t freedom) {
    enum { HALVINGS = 20 };
    double low = 0;
    double high = M_PI_2;
    for (int i = 0; i < HALVINGS; i++) {
        double middle = (low + high) / 2;
        if (1 - probability_within(middle, freedom) > risk)
            low = middle;
        else
            high = middle;
    }
    return sqrt((double)freedom) * tan((low + high) / 2);
}

// All in logarithms.
struct estimate {
    double mean;
    double spread;     // the standard deviation of one round
    double half_width; // of the interval
};

struct sample {
    double logs[STATISTICS_MAX_RUNS]; // sorted
    size_t count;
    double min_spread;
};

static double mean_of(const double *values, size_t count) {
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += values[i];
    return sum / (double)count;
}

// The sum of squared deviations from the mean.
static double squares_of(const double *values, size_t count) {
    double mean = mean_of(values, count);
    double squares = 0;
    for (size_t i = 0; i < count; i++)
        squares += (values[i] - mean) * (values[i] - mean);
    return squares;
}

static struct estimate estimate_from(const struct sample *sample, size_t first, size_t kept,
                                     double squares, double risk) {
    size_t freedom = max_u64(kept - 1, 1);
    double spread = fmax(sqrt(squares / (double)freedom), sample->min_spread);
    return (struct estimate){.mean = mean_of(sample->logs + first, kept),
                             .spread = spread,
                             .half_width = statistics_critical_t(risk, freedom) * spread /
                                           sqrt((double)kept)};
}

// Leaves out `outliers` rounds, keeping those that lie closest together. The risk is divided by the
// number of ways to choose the rounds that are left out.
static struct estimate estimate_without(const struct sample *sample, size_t outliers, double risk) {
    size_t kept = sample->count - outliers;
    size_t first = 0;
    double min = squares_of(sample->logs, kept);
    for (size_t i = 1; i <= outliers; i++) {
        double squares = squares_of(sample->logs + i, kept);
        first = squares < min ? i : first;
        min = fmin(min, squares);
        risk *= (double)i / (double)(kept + i);
    }
    return estimate_from(sample, first, kept, min, risk);
}

// Tukey and McLaughlin's trimmed mean, for series that are long enough to have many outliers.
static struct estimate estimate_trimmed(const struct sample *sample, size_t trim, double risk) {
    const double *logs = sample->logs;
    double clamped[STATISTICS_MAX_RUNS];
    for (size_t i = 0; i < sample->count; i++)
        clamped[i] = fmin(fmax(logs[i], logs[trim]), logs[sample->count - 1 - trim]);
    return estimate_from(sample, trim, sample->count - 2 * trim, squares_of(clamped, sample->count),
                         risk);
}

static struct estimate narrower(struct estimate a, struct estimate b) {
    return b.half_width < a.half_width ? b : a;
}

static double risk_of_all_rounds(const struct pairs *pairs, double risk) {
    return pairs->disturbable ? risk * share_without[0] : risk;
}

static struct estimate estimate_of(const struct pairs *pairs, double risk) {
    size_t count = pairs->count;
    struct sample sample;
    sample.count = count;
    sample.min_spread =
        pairs->resolution / fmin(mean_of(pairs->values, count), mean_of(pairs->baseline, count));
    for (size_t i = 0; i < count; i++)
        sample.logs[i] = log(pairs->values[i] / pairs->baseline[i]);
    qsort(sample.logs, count, sizeof *sample.logs, compare_doubles);

    struct estimate best = estimate_without(&sample, 0, risk_of_all_rounds(pairs, risk));
    if (!pairs->disturbable)
        return best;
    // The rounds that are kept must outnumber the outliers by two.
    for (size_t outliers = 1; outliers < COUNT_OF(share_without) && count >= 2 * outliers + 2;
         outliers++)
        best = narrower(best, estimate_without(&sample, outliers, risk * share_without[outliers]));
    // Trimming fewer than two from each end would add nothing to the above.
    size_t trim = (count + 1) / 5;
    return trim < 2 ? best : narrower(best, estimate_trimmed(&sample, trim, risk * SHARE_TRIMMED));
}

static enum verdict verdict_of(struct estimate estimate) {
    if (fabs(estimate.mean) + estimate.half_width <= log(STATISTICS_MARGIN))
        return VERDICT_LEVEL;
    if (fabs(estimate.mean) <= estimate.half_width)
        return VERDICT_INCONCLUSIVE;
    return estimate.mean < 0 ? VERDICT_LOWER : VERDICT_HIGHER;
}

struct comparison statistics_compare(const struct pairs *pairs, double risk) {
    struct estimate estimate = estimate_of(pairs, risk);
    if (pairs->count < STATISTICS_MIN_RUNS)
        return (struct comparison){.ratio = exp(estimate.mean), .low = NAN, .high = NAN};
    return (struct comparison){.ratio = exp(estimate.mean),
                               .low = exp(estimate.mean - estimate.half_width),
                               .high = exp(estimate.mean + estimate.half_width),
                               .verdict = verdict_of(estimate)};
}

// A verdict needs an interval that excludes 1 or fits within the margin. A plain extrapolation
// would fall short half of the time, so this moves the mean one standard error towards 1 and widens
// the interval by one. A mean that is mostly noise will change, so it counts for at most a third of
// the margin.
size_t statistics_runs_needed(const struct pairs *pairs, double risk) {
    if (pairs->count < STATISTICS_MIN_RUNS)
        return STATISTICS_MIN_RUNS;
    struct estimate estimate = estimate_of(pairs, risk);
    double margin = log(STATISTICS_MARGIN);
    double to_one = fabs(estimate.mean) - estimate.spread / sqrt((double)pairs->count);
    double room = fmax(to_one, margin - fmin(fabs(estimate.mean), margin / 3));
    size_t min = pairs->count + 1;
    size_t max = STATISTICS_MAX_RUNS + 1;
    while (min < max) {
        size_t runs = (min + max) / 2;
        double errors = statistics_critical_t(risk_of_all_rounds(pairs, risk), runs - 1) + 1;
        if (errors * estimate.spread / sqrt((double)runs) <= room)
            max = runs;
        else
            min = runs + 1;
    }
    return min;
}

double statistics_risk(size_t comparisons) {
    return WHOLE_RISK / (double)max_u64(comparisons, 1);
}
