// Runs each unit test in a process of its own, as Criterion would. See criterion/criterion.h.
#include "criterion/criterion.h"

#include <sys/wait.h>
#include <unistd.h>

enum { MAX = 256, JOBS = 2, TIMEOUT_SECONDS = 300 };

static struct test {
    const char *suite, *name;
    void (*body)(void *);
    struct parameters (*parameters)(void);
} tests[MAX];
static struct suite suites[MAX];
static size_t test_count, suite_count;

void runner_add(const char *suite, const char *name, void (*body)(void *),
                struct parameters (*parameters)(void)) {
    cr_assert_lt(test_count, MAX);
    tests[test_count++] = (struct test){suite, name, body, parameters};
}

void runner_add_suite(struct suite suite) {
    suites[suite_count++] = suite;
}

// One test at work. A pid of 0 marks a free place.
static struct job {
    pid_t pid;
    const struct test *test;
} jobs[JOBS];
static size_t passed;

static void wait_for_one(void) {
    int status = -1;
    pid_t pid = wait(&status);
    cr_assert_gt(pid, 0);
    for (struct job *job = jobs; job < jobs + JOBS; job++) {
        if (job->pid != pid)
            continue;
        if (status)
            fprintf(stderr, "FAILED %s::%s (status %#x)\n", job->test->suite, job->test->name,
                    status);
        passed += !status;
        job->pid = 0;
    }
}

static struct job *free_job(void) {
    for (;; wait_for_one())
        for (struct job *job = jobs; job < jobs + JOBS; job++)
            if (!job->pid)
                return job;
}

static void start(const struct test *test, void *value) {
    struct job *job = free_job();
    *job = (struct job){.pid = fork(), .test = test};
    if (job->pid)
        return;
    alarm(TIMEOUT_SECONDS);
    for (size_t i = 0; i < suite_count; i++)
        if (strcmp(suites[i].name, test->suite) == 0)
            suites[i].init();
    test->body(value);
    exit(0);
}

int main(void) {
    size_t run = 0;
    for (const struct test *test = tests; test < tests + test_count; test++) {
        struct parameters given =
            test->parameters ? test->parameters() : (struct parameters){tests, 0, 1};
        for (size_t i = 0; i < given.count; i++, run++)
            start(test, (char *)given.values + i * given.size);
    }
    for (size_t i = 0; i < JOBS; i++)
        while (jobs[i].pid)
            wait_for_one();
    printf("%zu passed, %zu failed\n", passed, run - passed);
    return !run || passed != run;
}
