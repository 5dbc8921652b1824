// Leaves behind a process that sleeps, and adds its pid to the file "pids".
// Usage: orphans slow_exit|main_thread_ended
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static void record(pid_t pid) {
    dprintf(open("pids", O_WRONLY | O_CREAT | O_APPEND, 0600), "%d\n", pid);
}

// The child is reparented only once the kernel has freed the parent's pages, which takes a while.
static int slow_exit(void) {
    const size_t size = 400 << 20;
    char *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(pages, size, MADV_NOHUGEPAGE);
    memset(pages, 1, size);
    pid_t child = fork();
    if (child == 0)
        execlp("sleep", "sleep", "600", NULL);
    record(child);
    return 0;
}

static void *outlive(void *main_thread) {
    pthread_join(*(pthread_t *)main_thread, NULL);
    record(getpid());
    close(STDOUT_FILENO);
    sleep(600);
    return NULL;
}

static int main_thread_ended(void) {
    static pthread_t main_thread;
    int ends[2];
    if (pipe(ends) != 0)
        return 1;
    if (fork() == 0) {
        if (fork() != 0)
            _exit(0);
        dup2(ends[1], STDOUT_FILENO);
        close(ends[1]);
        main_thread = pthread_self();
        pthread_create(&(pthread_t){0}, NULL, outlive, &main_thread);
        pthread_exit(NULL);
    }
    close(ends[1]);
    return (int)read(ends[0], &(char){0}, 1);
}

int main(int argc, char **argv) {
    if (argc == 2 && strcmp(argv[1], "main_thread_ended") == 0)
        return main_thread_ended();
    return argc == 2 && strcmp(argv[1], "slow_exit") == 0 ? slow_exit() : 2;
}
