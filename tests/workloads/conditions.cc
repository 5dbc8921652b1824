// C++ programs linked to the wheel's runtime, which fork, die, or run in poor surroundings.
#include "program.h"

#include <atomic>
#include <csignal>
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <random>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>

namespace {

// Allocates from 2^depth different stacks, and keeps the tensors.
__attribute__((noinline)) void branch(int depth, int64_t size, std::vector<Tensor> &kept) {
    if (!depth) {
        kept.push_back(make_tensor(size + int64_t(kept.size())));
        return;
    }
    branch(depth - 1, size, kept);
    branch(depth - 1, size, kept);
    asm volatile("");
}

long work() {
    Tensor tensor = make_tensor(4 * mib);
    auto *scratch = static_cast<char *>(take_workspace(1000));
    std::memset(tensor->data, 3, 4 * mib);
    scratch[999] = 4;
    long result = static_cast<char *>(tensor->data)[mib] * 10 + scratch[999];
    give_workspace(scratch);
    return result;
}

void plain(const Arguments &) {
    std::printf("result %ld\n", work());
}

void sites(const Arguments &arguments) {
    std::vector<Tensor> kept;
    branch(std::stoi(arguments[0]), 1000, kept);
    plain(arguments);
}

void churn(const std::atomic<bool> &stop, unsigned seed) {
    std::mt19937 random(seed);
    std::vector<Tensor> kept(16);
    Allocator *pool = MemoryManager::GetOrCreateAllocator(cpu, kPooled);
    while (!stop) {
        int64_t size = int64_t(random() % (1U << random() % 20));
        kept[random() % kept.size()] = make_tensor(size);
        give_workspace(take_workspace(size));
        if (seed)
            pool->Empty({size}, bytes, cpu);
    }
}

void endless(const Arguments &) {
    static std::atomic<bool> never;
    static Tensor weights = make_tensor(8 * mib);
    std::thread(churn, std::cref(never), 1).detach();
    std::printf("%d\n", getpid());
    std::fflush(stdout);
    churn(never, 2);
}

// Grows by 1 MiB for each line on standard input.
void stepping(const Arguments &) {
    std::vector<Tensor> kept;
    for (int c = '\n'; c != EOF; c = std::getchar()) {
        kept.push_back(make_tensor(mib));
        std::printf("%d\n", getpid());
        std::fflush(stdout);
    }
}

void count_signals(const Arguments &) {
    static volatile std::sig_atomic_t count;
    for (int number : {SIGINT, SIGTERM})
        std::signal(number, [](int) { count = count + 1; });
    std::printf("%ld\n", work());
    std::fflush(stdout);
    while (!count)
        usleep(1000);
    for (int i = 0; i < 30; i++)
        usleep(10000);
    std::exit(count);
}

void exit_in_handler(const Arguments &) {
    static std::atomic<bool> never;
    static Tensor weights = make_tensor(mib);
    std::signal(SIGALRM, [](int) { std::exit(9); }); // NOLINT(bugprone-signal-handler): the case
    ualarm(20000, 0);
    DeviceAPI *api = DeviceAPI::Get(cpu);
    while (!never) // no malloc here: glibc's is not safe to interrupt either
        api->FreeDataSpace(cpu, api->AllocDataSpace(cpu, 50000, 64, bytes));
}

void die(const Arguments &arguments) {
    Tensor tensor = make_tensor(3 * mib);
    REQUIRE(tensor->data);
    if (arguments[0] == "segv")
        raise(SIGSEGV);
    if (arguments[0] == "abort")
        std::abort();
    _exit(5);
}

void exec_self(const Arguments &) {
    Tensor tensor = make_tensor(mib);
    execl("/proc/self/exe", "conditions", "plain", nullptr);
}

// Forks while other threads allocate, start, load a library and walk the list of libraries.
void forks(const Arguments &arguments) {
    std::atomic<bool> stop{false};
    work();
    auto repeat = [&](auto step) {
        return std::thread([&stop, step] {
            for (; !stop; usleep(100))
                step();
        });
    };
    std::thread threads[] = {
        std::thread(churn, std::cref(stop), 0),
        repeat([] { std::thread(work).join(); }),
        repeat([&] { dlclose(dlopen(arguments[1].c_str(), RTLD_NOW)); }),
        repeat([] { dl_iterate_phdr([](dl_phdr_info *, size_t, void *) { return 0; }, nullptr); }),
    };
    for (int i = std::stoi(arguments[0]); i > 0; i--) {
        pid_t child = fork();
        if (!child) {
            alarm(30);
            REQUIRE(make_tensor(100)->data);
            give_workspace(take_workspace(100));
            unlink(("child." + std::to_string(getpid())).c_str());
            _exit(0);
        }
        int status = -1;
        waitpid(child, &status, 0);
        REQUIRE(status == 0);
    }
    stop = true;
    for (auto &thread : threads)
        thread.join();
}

// Forks while another thread holds the loader's lock.
void fork_in_loader(const Arguments &) {
    static std::atomic<int> stage;
    work();
    std::thread walker([] {
        dl_iterate_phdr(
            [](dl_phdr_info *, size_t, void *) {
                for (stage = 1; stage == 1;)
                    usleep(100);
                return 1;
            },
            nullptr);
    });
    while (!stage)
        usleep(100);
    pid_t child = fork();
    if (!child) {
        alarm(30);
        _exit(int(work()));
    }
    int status = -1;
    waitpid(child, &status, 0);
    stage = 2;
    walker.join();
    REQUIRE(WIFEXITED(status) && WEXITSTATUS(status) == 34);
}

void threads(const Arguments &arguments) {
    for (int i = 0; i < 1000; i++)
        std::thread(work).join();
    plain(arguments);
}

void wander(const Arguments &arguments) {
    REQUIRE(chdir("/") == 0);
    sites(arguments);
}

// Closes every descriptor as a daemon does, and opens its own file under each of those numbers.
void reuse_descriptors(const Arguments &arguments) {
    work();
    closefrom(2);
    for (int i = 0; i < 8; i++)
        REQUIRE(open("data", O_RDWR | O_CREAT | O_APPEND, 0600) >= 0);
    REQUIRE(write(2, "mine", 4) == 4);
    sites(arguments);
}

// Unloads a library that was on a stack, and puts different code in its place.
void reload(const Arguments &arguments) {
    for (const auto &path : arguments) {
        void *library = dlopen(path.c_str(), RTLD_NOW);
        REQUIRE(library);
        reinterpret_cast<void (*)(long (*)())>(dlsym(library, "call_back"))(work);
        dlclose(library);
    }
}

} // namespace

int main(int argc, char **argv) {
    return run_case(argc, argv,
                    {{"plain", plain},
                     {"sites", sites},
                     {"endless", endless},
                     {"stepping", stepping},
                     {"count_signals", count_signals},
                     {"exit_in_handler", exit_in_handler},
                     {"die", die},
                     {"exec_self", exec_self},
                     {"forks", forks},
                     {"fork_in_loader", fork_in_loader},
                     {"threads", threads},
                     {"wander", wander},
                     {"reuse_descriptors", reuse_descriptors},
                     {"reload", reload}});
}
