// Both ends of the conversation with the witness.
#include "tool/supervise/witness.h"

#include "common/os/os.h"
#include "tool/supervise/streams.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

// A request is a pid to watch, 0 for none, or COLLECT.
enum { COLLECT = -1, POLL_MS = 50 };

static bool has_input(int socket, int milliseconds) {
    return poll(&(struct pollfd){socket, POLLIN, 0}, 1, milliseconds) > 0;
}

static bool is_stopped(pid_t pid) {
    char path[32];
    char stat[128];
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    os_read_file(path, stat, sizeof stat);
    const char *name_end = strrchr(stat, ')');
    return !name_end || strncasecmp(name_end, ") T", 3) == 0;
}

static void send_counts(int socket, pid_t parent) {
    uint64_t counts[NSIG] = {0};
    sigset_t all;
    sigfillset(&all);
    for (siginfo_t info; sigtimedwait(&all, &info, &(struct timespec){0}) > 0;)
        counts[info.si_signo] += info.si_code != SI_QUEUE && info.si_pid != parent;
    send(socket, counts, sizeof counts, MSG_NOSIGNAL);
}

static _Noreturn void serve(int socket, pid_t parent) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    // Under tvmem's name, `pkill tvmem` would reach it too, and pass for a signal to the group.
    prctl(PR_SET_NAME, "signal-witness");
    memset(program_invocation_name, '-', strlen(program_invocation_name));
    streams_close_inherited();
    for (pid_t request; recv(socket, &request, sizeof request, 0) == sizeof request;) {
        if (request == COLLECT)
            send_counts(socket, parent);
        while (request > 0 && !has_input(socket, POLL_MS))
            if (!is_stopped(request))
                kill(parent, SIGCONT);
    }
    _exit(0);
}

struct witness witness_start(void) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return (struct witness){-1, -1};
    pid_t parent = getpid();
    pid_t pid = fork();
    close(ends[pid == 0 ? 0 : 1]);
    if (pid == 0)
        serve(ends[1], parent);
    return (struct witness){pid, ends[0]};
}

void witness_end(struct witness witness) {
    if (witness.socket >= 0)
        close(witness.socket);
    if (witness.pid > 0 && kill(witness.pid, SIGKILL) == 0)
        waitpid(witness.pid, NULL, 0);
}

static bool send_request(struct witness witness, pid_t request) {
    return send(witness.socket, &request, sizeof request, MSG_NOSIGNAL) == sizeof request;
}

void witness_collect(struct witness witness, uint64_t counts[NSIG]) {
    if (!send_request(witness, COLLECT))
        return;
    // SIGSTOP to the group and then SIGCONT to tvmem alone leave the witness stopped.
    while (!has_input(witness.socket, POLL_MS)) {
        siginfo_t info = {0};
        if (waitid(P_PID, witness.pid, &info, WSTOPPED | WNOHANG) == 0 && info.si_pid)
            kill(witness.pid, SIGCONT);
    }
    uint64_t fresh[NSIG];
    if (recv(witness.socket, fresh, sizeof fresh, 0) == sizeof fresh)
        for (int signal = 1; signal < NSIG; signal++)
            counts[signal] += fresh[signal];
}

void witness_watch(struct witness witness, pid_t program) {
    send_request(witness, program);
}
