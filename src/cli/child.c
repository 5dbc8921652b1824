// A signal sent to tvmem alone must be passed on. One sent to the whole group, such as Ctrl-C, has
// reached the program already, and many programs take a second one as "quit at once". A witness
// process in the same group tells the two apart.
#include "cli/child.h"

#include <errno.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { SIGNAL_BASE = 128, NOT_EXECUTABLE = 126, NOT_FOUND = 127 };

static const int passed_on[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2};

struct witness {
    pid_t pid;
    int socket;
};

// Answers, for each signal number that it is sent, whether it got that signal too.
static _Noreturn void serve_as_witness(int socket) {
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (fd != socket)
            close(fd);
    for (char number; recv(socket, &number, 1, 0) == 1;) {
        sigset_t one;
        sigemptyset(&one);
        sigaddset(&one, number);
        char got =
            (char)(sigtimedwait(&one, NULL, &(struct timespec){.tv_nsec = 20 * NS_PER_MS}) > 0);
        send(socket, &got, 1, MSG_NOSIGNAL);
    }
    _exit(0);
}

static struct witness start_witness(void) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return (struct witness){-1, -1};
    pid_t pid = fork();
    close(ends[pid == 0 ? 0 : 1]);
    if (pid == 0)
        serve_as_witness(ends[1]);
    return (struct witness){pid, ends[0]};
}

static bool reached_group(struct witness witness, int signal) {
    char byte = (char)signal;
    return send(witness.socket, &byte, 1, MSG_NOSIGNAL) == 1 &&
           recv(witness.socket, &byte, 1, 0) == 1 && byte;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / NS_PER_SECOND;
}

static void wait_for(pid_t pid, const sigset_t *watched, struct witness witness,
                     struct child *child) {
    while (wait4(pid, &child->status, WNOHANG, &child->usage) == 0) {
        int signal = sigwaitinfo(watched, NULL);
        if (signal <= 0 || signal == SIGCHLD)
            continue;
        if (signal != SIGUSR1 && signal != SIGUSR2)
            child->interrupt = signal;
        if (!reached_group(witness, signal) || getpgid(pid) != getpgrp())
            kill(pid, signal);
    }
}

struct child child_run(char **command, const posix_spawn_file_actions_t *actions) {
    sigset_t watched;
    sigset_t before;
    sigemptyset(&watched);
    sigaddset(&watched, SIGCHLD);
    for (size_t i = 0; i < COUNT_OF(passed_on); i++)
        sigaddset(&watched, passed_on[i]);
    signal(SIGCHLD, SIG_DFL); // if it were ignored, there would be no status
    sigprocmask(SIG_BLOCK, &watched, &before);
    struct witness witness = start_witness();

    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &before);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    pid_t pid;
    double start = now();
    struct child child = {
        .start_error = posix_spawnp(&pid, command[0], actions, &attributes, command, environ)};
    if (!child.start_error)
        wait_for(pid, &watched, witness, &child);
    child.seconds = now() - start;
    posix_spawnattr_destroy(&attributes);

    if (witness.socket >= 0)
        close(witness.socket);
    if (witness.pid > 0)
        waitpid(witness.pid, NULL, 0);
    // A signal that ended the program may still be pending here; the report comes first.
    for (int signal; (signal = sigtimedwait(&watched, NULL, &(struct timespec){0})) > 0;)
        if (signal != SIGCHLD)
            child.interrupt = signal;
    sigprocmask(SIG_SETMASK, &before, NULL);
    return child;
}

int child_exit_status(const struct child *child) {
    if (child->start_error)
        return child->start_error == ENOENT ? NOT_FOUND : NOT_EXECUTABLE;
    return WIFSIGNALED(child->status) ? SIGNAL_BASE + WTERMSIG(child->status)
                                      : WEXITSTATUS(child->status);
}
