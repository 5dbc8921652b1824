// Ordinary programs that must print the same with the library preloaded. Those named peak_* print
// their peak RSS, which may be a little higher.
#include "program.h"

#include <tvm/ffi/extra/module.h>

#include <atomic>
#include <csetjmp>
#include <csignal>
#include <fcntl.h>
#include <filesystem>
#include <fstream>
#include <random>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>

namespace {

void print_peak() {
    std::ifstream status("/proc/self/status");
    for (std::string line; std::getline(status, line);)
        if (line.rfind("VmHWM:", 0) == 0)
            std::printf("%lld\n", std::stoll(line.substr(6)) * 1024);
}

Tensor storage(int64_t size, AllocatorType type = kPooled) {
    return MemoryManager::GetOrCreateAllocator(cpu, type)->Empty({size}, bytes, cpu);
}

// Each array is dropped as it becomes a tensor. glibc keeps its pages, and only malloc can use
// them.
void peak_converting(const Arguments &) {
    std::vector<char>(16 * mib, 1).clear(); // from now on glibc maps nothing smaller
    std::vector<std::vector<char>> arrays(40, std::vector<char>(3 * mib, 1));
    std::vector<Tensor> weights;
    weights.reserve(arrays.size());
    for (auto &array : arrays) {
        weights.push_back(filled_tensor(3 * mib));
        array = std::vector<char>();
    }
    print_peak();
}

// Storage is planned at an upper bound, and each request writes only its start.
void peak_planned(const Arguments &) {
    std::vector<Tensor> outputs(64);
    for (int request = 0; request < 5; request++) {
        for (Tensor &output : outputs)
            std::memset((output = storage(16 * mib))->data, 1, 16384);
        outputs.assign(outputs.size(), Tensor());
    }
    print_peak();
}

// The same with several sizes, and a result that outlives its request, so blocks could move about.
void peak_planned_unevenly(const Arguments &) {
    auto take = [](int64_t size) {
        Tensor tensor = storage(size * mib);
        std::memset(tensor->data, 1, size * mib / 3);
        return tensor;
    };
    Tensor result;
    for (int request = 0; request < 6; request++) {
        Tensor twice = take(12);
        Tensor mixed = (take(36), take(36));
        Tensor pair = (take(24), take(24));
        result = (take(60), take(12));
    }
    print_peak();
}

// A large tensor and a large array take turns.
void peak_alternating(const Arguments &arguments) {
    for (int round = 0; round < 3; round++) {
        std::memset(
            (arguments[0] == "tensor" ? make_tensor(100 * mib) : storage(100 * mib, kNaive))->data,
            1, 100 * mib);
        std::vector<char> array(100 * mib, 1);
        asm volatile("" : : "r"(array.data()) : "memory");
    }
    print_peak();
}

// A service's loop: arrays in glibc's heap, and then a smaller tensor. Prints the page faults of a
// late round, beyond the tensor's own.
void arrays_and_a_tensor(const Arguments &) {
    std::vector<char>(30 * mib, 1).clear();
    auto faults = [] {
        rusage usage{};
        getrusage(RUSAGE_SELF, &usage);
        return usage.ru_minflt;
    };
    long taken = 0;
    for (int round = 0; round < 50; round++) {
        taken = -faults();
        std::vector<std::vector<char>>(2, std::vector<char>(8 * mib, 1)).clear();
        taken += faults();
        filled_tensor(4 * mib);
    }
    std::printf("%ld\n", taken);
}

// Above 32 MiB, stock TVM always takes a tensor from new pages.
void accumulates(const Arguments &) {
    for (int round = 0; round < 3; round++)
        std::printf("%d\n", ++static_cast<char *>(make_tensor(40 * mib)->data)[mib]);
}

void *some_pages_of(const Tensor &tensor) {
    return reinterpret_cast<void *>((reinterpret_cast<uintptr_t>(tensor->data) + mib) & -mib);
}

void protects(const Arguments &) {
    for (int round = 0; round < 2; round++)
        REQUIRE(mprotect(some_pages_of(filled_tensor(40 * mib)), mib, PROT_READ) == 0);
}

// Storage of a size that TVM's pool has not had comes from new pages too.
void new_sizes_of_storage(const Arguments &) {
    for (int64_t size : {48 * mib, 44 * mib, 40 * mib}) {
        Tensor output = storage(size);
        std::printf("%d\n", static_cast<char *>(output->data)[2 * mib]);
        std::memset(output->data, 1, size);
        REQUIRE(mprotect(some_pages_of(output), mib, PROT_READ) == 0);
    }
}

int status_of(pid_t child) {
    int status = -1;
    waitpid(child, &status, 0);
    return status;
}

void keeps_from_children(const Arguments &) {
    Tensor weights = filled_tensor(40 * mib);
    REQUIRE(madvise(some_pages_of(weights), mib, MADV_DONTFORK) == 0);
    weights = Tensor();
    weights = filled_tensor(40 * mib);
    pid_t child = fork();
    if (!child)
        _exit(std::memchr(weights->data, 0, 40 * mib) != nullptr);
    std::printf("%d\n", status_of(child));
}

void threads(const Arguments &) {
    filled_tensor(40 * mib);
    std::filesystem::directory_iterator tasks("/proc/self/task");
    std::printf("%ld\n", std::distance(tasks, {}));
}

// fork|exec. Prints what a child has written to its two streams.
void captures_a_child(const Arguments &arguments) {
    make_tensor(100);
    int ends[2];
    REQUIRE(pipe(ends) == 0);
    if (!fork()) {
        dup2(ends[1], STDOUT_FILENO);
        dup2(ends[1], STDERR_FILENO);
        if (arguments[0] == "exec")
            execlp("sh", "sh", "-c", "\"$0\" accumulates; true", program_invocation_name, nullptr);
        accumulates({});
        return;
    }
    close(ends[1]);
    for (char c; read(ends[0], &c, 1) == 1;)
        std::putchar(c);
}

// _Fork|clone. Neither runs fork handlers. The child is at work while the parent is.
void raw_child(const Arguments &arguments) {
    auto kernel = *tvm::ffi::Module::LoadFromFile(arguments[1])->GetFunction("takes_3m");
    Tensor values = Tensor::Empty({4}, {kDLFloat, 32, 1}, cpu);
    pid_t child = -1;
    for (int round = 0; round < 10; round++) {
        if (round == 5)
            child = arguments[0] == "_Fork"
                        ? _Fork()
                        : static_cast<pid_t>(syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0));
        give_workspace(take_workspace(100));
        kernel(values, values);
        filled_tensor(child ? mib : 9 * mib);
    }
    if (!child)
        _exit(0);
    std::printf("%d\n", status_of(child));
}

void damage(const std::string &how) {
    std::string content;
    if (how == "garbage") {
        std::mt19937 random(1);
        while (content.size() < 2 * mib)
            content += static_cast<char>(random());
    } else if (how != "truncate") {
        std::ifstream other(how);
        content.assign(std::istreambuf_iterator<char>(other), {});
    }
    std::ofstream("run.ledger") << content;
}

sigjmp_buf recovery;

// Reads past the end of a file of the program's own.
void fault() {
    int fd = memfd_create("empty", 0);
    *static_cast<volatile char *>(mmap(nullptr, 1, PROT_READ, MAP_SHARED, fd, 0));
}

// truncate|garbage|FILE plain|handles|blocks. Threads work while the ledger is damaged.
void damages_ledger(const Arguments &arguments) {
    if (arguments[1] == "handles") {
        std::signal(SIGBUS, [](int) { _exit(3); });
    } else if (arguments[1] == "blocks") {
        sigset_t all;
        sigfillset(&all);
        pthread_sigmask(SIG_BLOCK, &all, nullptr);
    }
    std::atomic<int> rounds = 0;
    std::atomic<bool> done = false;
    auto work = [&] {
        std::vector<Tensor> kept(50);
        for (int64_t i = 0; !done; i++, rounds++) {
            void *outer = take_workspace(1000);
            void *large = take_workspace(mib);
            kept[i % 50] = i % 2 ? make_tensor(i % 300 * 1000) : storage(i % 7 * 1000);
            give_workspace(large);
            give_workspace(outer);
        }
    };
    auto wait_for_work = [&] {
        for (int start = rounds; rounds < start + 2000;)
            usleep(100);
    };
    std::thread workers[] = {std::thread(work), std::thread(work)};
    wait_for_work();
    damage(arguments[0]);
    wait_for_work();
    done = true;
    for (auto &worker : workers)
        worker.join();
    pid_t child = fork();
    filled_tensor(mib);
    if (!child)
        _exit(0);
    std::printf("%d\n", status_of(child));
}

void print_sigbus_state() {
    struct sigaction action;
    sigset_t mask;
    sigaction(SIGBUS, nullptr, &action);
    sigprocmask(SIG_BLOCK, nullptr, &mask);
    std::printf("default %d, flags %x, blocked %d\n", action.sa_handler == SIG_DFL,
                action.sa_flags & (SA_SIGINFO | SA_RESTART), sigismember(&mask, SIGBUS));
    std::fflush(stdout);
}

// fault|sent. Goes through what a program can do with SIGBUS, and then dies of it.
void uses_sigbus(const Arguments &arguments) {
    make_tensor(100);
    print_sigbus_state();
    std::printf("%d\n", std::signal(SIGBUS, SIG_IGN) == SIG_DFL);
    raise(SIGBUS);

    static sigset_t all, none;
    sigfillset(&all);
    sigemptyset(&none);
    std::printf("%d\n", std::signal(SIGBUS, SIG_DFL) == SIG_IGN);
    sigprocmask(SIG_BLOCK, &all, nullptr);
    std::thread(print_sigbus_state).join();
    kill(getpid(), SIGBUS);
    std::printf("%d\n", sigwaitinfo(&all, nullptr));

    static volatile sig_atomic_t received;
    std::signal(SIGBUS, [](int number) { received = number; });
    sigprocmask(SIG_SETMASK, &all, nullptr);
    raise(SIGBUS);
    std::printf("%d\n", received);
    while (!received)
        sigsuspend(&none);
    sigprocmask(SIG_UNBLOCK, &all, nullptr);

    std::signal(SIGUSR1, [](int) { sigprocmask(SIG_BLOCK, &all, nullptr); });
    raise(SIGUSR1);
    print_sigbus_state();

    struct sigaction once = {};
    once.sa_sigaction = [](int, siginfo_t *info, void *) { siglongjmp(recovery, info->si_code); };
    once.sa_flags = SA_SIGINFO | SA_RESETHAND;
    sigaction(SIGBUS, &once, nullptr);
    print_sigbus_state();
    if (sigsetjmp(recovery, 1) != BUS_ADRERR)
        fault();
    print_sigbus_state();
    arguments[0] == "fault" ? fault() : static_cast<void>(raise(SIGBUS));
}

} // namespace

int main(int argc, char **argv) {
    return run_case(argc, argv,
                    {{"peak_converting", peak_converting},
                     {"peak_planned", peak_planned},
                     {"peak_planned_unevenly", peak_planned_unevenly},
                     {"peak_alternating", peak_alternating},
                     {"arrays_and_a_tensor", arrays_and_a_tensor},
                     {"accumulates", accumulates},
                     {"new_sizes_of_storage", new_sizes_of_storage},
                     {"protects", protects},
                     {"keeps_from_children", keeps_from_children},
                     {"threads", threads},
                     {"captures_a_child", captures_a_child},
                     {"raw_child", raw_child},
                     {"damages_ledger", damages_ledger},
                     {"uses_sigbus", uses_sigbus}});
}
