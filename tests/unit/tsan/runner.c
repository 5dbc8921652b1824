// Runs each unit test in a process of its own, as Criterion would. See criterion/criterion.h.
#include "criterion/criterion.h"

#include <stdbool.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST = 256, TIMEOUT_SECONDS = 300 };

static struct test {
    const char *suite, *name;
    void (*body)(void *);
    struct parameters (*parameters)(void);
} tests[MOST];
static struct suite suites[MOST];
static size_t test_count, suite_count;

void runner_add(const char *suite, const char *name, void (*body)(void *),
                struct parameters (*parameters)(void)) {
    cr_assert_lt(test_count, MOST);
    tests[test_count++] = (struct test){suite, name, body, parameters};
}

void runner_add_suite(struct suite suite) {
    suites[suite_count++] = suite;
}

static bool passes(const struct test *test, void *value) {
    pid_t child = fork();
    if (!child) {
        alarm(TIMEOUT_SECONDS);
        for (size_t i = 0; i < suite_count; i++)
            if (strcmp(suites[i].name, test->suite) == 0)
                suites[i].init();
        test->body(value);
        exit(0);
    }
    int status = -1;
    waitpid(child, &status, 0);
    if (status)
        fprintf(stderr, "FAILED %s::%s (status %#x)\n", test->suite, test->name, status);
    return !status;
}

int main(void) {
    size_t run = 0;
    size_t passed = 0;
    for (const struct test *test = tests; test < tests + test_count; test++) {
        struct parameters given =
            test->parameters ? test->parameters() : (struct parameters){tests, 0, 1};
        for (size_t i = 0; i < given.count; i++, run++)
            passed += passes(test, (char *)given.values + i * given.size);
    }
    printf("%zu passed, %zu failed\n", passed, run - passed);
    return !run || passed != run;
}
