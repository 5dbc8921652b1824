// Times the start and exit of a process that has no TVM, many times over, and reads its RSS.
// Usage: startup PRELOAD (which may be empty). Prints one JSON object.
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { STARTS = 300 };

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void run(char *self, char *mode) {
    pid_t child;
    int status;
    if (posix_spawn(&child, self, NULL, NULL, (char *[]){self, mode, NULL}, environ) != 0 ||
        waitpid(child, &status, 0) < 0 || status)
        exit(1);
}

// wait4 would give the parent's RSS if that were larger.
static int print_rss(void) {
    FILE *status = fopen("/proc/self/status", "re");
    for (char line[256]; status && fgets(line, sizeof line, status);)
        if (strncmp(line, "VmHWM:", 6) == 0)
            printf("\"peak_rss\": %ld}\n", strtol(line + 6, NULL, 10) * 1024);
    return !status || fclose(status) != 0;
}

int main(int argc, char **argv) {
    if (argc != 2)
        return 2;
    if (argv[1][0] == '-')
        return strcmp(argv[1], "-rss") == 0 ? print_rss() : 0;
    setenv("LD_PRELOAD", argv[1], 1);
    double start = now();
    for (int i = 0; i < STARTS; i++)
        run(argv[0], "-exit");
    printf("{\"seconds\": %.9f, \"operations\": %d, ", now() - start, STARTS);
    fflush(stdout);
    run(argv[0], "-rss");
    return 0;
}
