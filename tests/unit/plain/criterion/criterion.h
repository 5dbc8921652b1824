// Criterion cannot start under ThreadSanitizer, which keeps shadow memory where it maps its arena,
// nor under an emulator, where it cannot spawn. For those builds, these are the few of its macros
// that the tests use, over runner.c.
#pragma once

#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct suite {
    const char *name;
    void (*init)(void);
};

struct parameters {
    void *values;
    size_t size, count;
};

// With `parameters`, `body` runs once for each value.
void runner_add(const char *suite, const char *name, void (*body)(void *),
                struct parameters (*parameters)(void));
void runner_add_suite(struct suite suite);

#define AT_START(name) __attribute__((constructor)) static void name(void)

#define TestSuite(group, ...)                                  \
    AT_START(group##_suite) {                                  \
        runner_add_suite((struct suite){#group, __VA_ARGS__}); \
    }                                                          \
    struct suite

#define Test(group, name)                                \
    static void group##_##name(void *unused);            \
    AT_START(group##_##name##_add) {                     \
        runner_add(#group, #name, group##_##name, NULL); \
    }                                                    \
    static void group##_##name(void *unused)

#define cr_assert(condition, ...) \
    ((condition) ? (void)0        \
                 : (fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition), abort()))
#define cr_assert_fail(...) cr_assert(0)
#define cr_assert_not(condition, ...) cr_assert(!(condition))
#define cr_assert_null(value, ...) cr_assert(!(value))
#define cr_assert_eq(a, b, ...) cr_assert((a) == (b))
#define cr_assert_neq(a, b, ...) cr_assert((a) != (b))
#define cr_assert_lt(a, b, ...) cr_assert((a) < (b))
#define cr_assert_leq(a, b, ...) cr_assert((a) <= (b))
#define cr_assert_gt(a, b, ...) cr_assert((a) > (b))
#define cr_assert_geq(a, b, ...) cr_assert((a) >= (b))
#define cr_assert_str_eq(a, b, ...) cr_assert(strcmp(a, b) == 0)
