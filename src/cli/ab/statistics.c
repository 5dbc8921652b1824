// Yuen's test on logarithms: Welch's t-test with a fifth trimmed from each end, so that a run that
// the machine disturbed neither hides a difference nor makes one.
#include "cli/ab/statistics.h"

#include "report/model/memory.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define LEAST_RATIO 1.03

static int compare_doubles(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double *sorted_copy(const double *values, size_t count) {
    double *copy = memcpy(memory_alloc(count, sizeof *copy), values, count * sizeof *copy);
    qsort(copy, count, sizeof *copy, compare_doubles);
    return copy;
}

struct summary statistics_summarize(const double *values, size_t count) {
    double *sorted = sorted_copy(values, count);
    struct summary summary = {(sorted[count / 2] + sorted[(count - 1) / 2]) / 2, sorted[0],
                              sorted[count - 1]};
    free(sorted);
    return summary;
}

struct estimate {
    double mean, variance; // the variance of that mean
};

static struct estimate trimmed_estimate(const double *values, size_t count, size_t trim) {
    double *logs = sorted_copy(values, count);
    double kept = (double)(count - 2 * trim);
    double trimmed_sum = 0;
    double clamped_sum = 0;
    double squares = 0;
    double low = logs[trim];
    double high = logs[count - 1 - trim];
    for (size_t i = 0; i < count; i++) {
        logs[i] = log(fmin(fmax(logs[i], low), high));
        trimmed_sum += i >= trim && i < count - trim ? logs[i] : 0;
        clamped_sum += logs[i];
    }
    for (size_t i = 0; i < count; i++)
        squares += pow(logs[i] - clamped_sum / (double)count, 2);
    free(logs);
    return (struct estimate){trimmed_sum / kept, squares / (kept * (kept - 1))};
}

// Student's t for a two-sided level of 0.001, rounded toward caution.
static double critical_t(double freedom) {
    static const double table[][2] = {{60, 3.46}, {30, 3.65}, {20, 3.85}, {15, 4.07}, {12, 4.32},
                                      {10, 4.59}, {9, 4.78},  {8, 5.04},  {7, 5.41},  {6, 5.96},
                                      {5, 6.87},  {4, 8.61},  {3, 12.92}};
    for (size_t i = 0; i < COUNT_OF(table); i++)
        if (freedom >= table[i][0])
            return table[i][1];
    return 31.6;
}

int statistics_compare(const double *a, const double *b, size_t count, double least_gap) {
    if (count < STATISTICS_LEAST_RUNS)
        return 0;
    size_t trim = count / 5;
    struct estimate x = trimmed_estimate(a, count, trim);
    struct estimate y = trimmed_estimate(b, count, trim);
    double difference = x.mean - y.mean;
    double variance = x.variance + y.variance;
    if (!(fabs(difference) >= log(LEAST_RATIO)) || fabs(exp(x.mean) - exp(y.mean)) < least_gap)
        return 0;
    double freedom = variance > 0 ? pow(variance, 2) * (double)(count - 2 * trim - 1) /
                                        (pow(x.variance, 2) + pow(y.variance, 2))
                                  : 0;
    if (fabs(difference) < critical_t(freedom) * sqrt(variance))
        return 0;
    return difference < 0 ? -1 : 1;
}
