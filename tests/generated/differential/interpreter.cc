// Runs a script from native_programs.py. A line is a step and its numbers, and the lines indented
// under it are its body. DIFFERENTIAL_LIBRARIES is the folder of libraries.
#include "../../workloads/program.h"

#include <tvm/ffi/function.h>

#include <atomic>
#include <csignal>
#include <dlfcn.h>
#include <fstream>
#include <functional>
#include <sstream>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <thread>
#include <ucontext.h>
#include <unistd.h>
#include <utility>

namespace {

struct Step {
    std::string name;
    int64_t first = 0, second = 0;
    std::vector<Step> body;
};

// Whatever runs concurrently has its own scope, whose log joins its parent's at a fixed point.
struct Scope {
    bool prints = false;
    std::string log;
    std::vector<Tensor> kept;
    uint64_t fills = 0;
};

using Action = std::function<void()>;

void run_body(Scope &scope, const Step &step);

// Contents and logs

// All of a small block is used, and a few hundred places in a large one.
int64_t stride_of(int64_t size) {
    return size <= mib / 4 ? 1 : size / 256;
}

void fill(Scope &scope, void *data, int64_t size) {
    uint64_t value = ++scope.fills * 37;
    for (int64_t i = size - 1, stride = stride_of(size); i >= 0; i -= stride)
        static_cast<uint8_t *>(data)[i] = uint8_t(value++);
}

uint64_t digest(const void *data, int64_t size) {
    uint64_t sum = 0;
    for (int64_t i = size - 1, stride = stride_of(size); i >= 0; i -= stride)
        sum = sum * 31 + static_cast<const uint8_t *>(data)[i];
    return sum;
}

uint64_t digest(const std::vector<Tensor> &tensors) {
    uint64_t sum = 0;
    for (const Tensor &tensor : tensors)
        sum = sum * 31 + digest(tensor->data, tensor->shape[0]);
    return sum;
}

Tensor filled(Scope &scope, Tensor tensor) {
    fill(scope, tensor->data, tensor->shape[0]);
    return tensor;
}

void append(Scope &scope, const std::string &text) {
    if (scope.prints)
        REQUIRE(write(STDOUT_FILENO, text.data(), text.size()) == ssize_t(text.size()));
    else
        scope.log += text;
}

void note(Scope &scope, const std::string &what, uint64_t value) {
    append(scope, what + " " + std::to_string(value) + "\n");
}

void check(Scope &scope, const Step & = {}) {
    note(scope, "kept", digest(scope.kept));
}

std::vector<Scope> branch(Scope &scope, int64_t count) {
    std::vector<Scope> others(count);
    for (Scope &other : others)
        other.fills = scope.fills += 101;
    return others;
}

// The last tensor of each is kept, to be freed on this thread.
void absorb(Scope &scope, std::vector<Scope> &others) {
    for (Scope &other : others) {
        check(other);
        append(scope, other.log);
        if (!other.kept.empty())
            scope.kept.push_back(other.kept.back());
    }
}

// Memory

void tensor(Scope &scope, const Step &step) {
    scope.kept.push_back(filled(scope, make_tensor(step.first)));
}

void storage(Scope &scope, const Step &step) {
    Allocator *pool = MemoryManager::GetOrCreateAllocator(cpu, kPooled);
    scope.kept.push_back(filled(scope, pool->Empty({step.first}, bytes, cpu)));
}

void drop(Scope &scope, const Step &step) {
    check(scope);
    if (!scope.kept.empty())
        scope.kept.erase(scope.kept.begin() + step.first % int64_t(scope.kept.size()));
}

void burst(Scope &scope, const Step &step) {
    std::vector<Tensor> tensors(step.first);
    for (Tensor &tensor : tensors)
        tensor = filled(scope, make_tensor(step.second));
    note(scope, "burst", digest(tensors));
}

void workspace(Scope &scope, const Step &step) {
    void *block = take_workspace(step.first);
    fill(scope, block, step.first);
    run_body(scope, step);
    note(scope, "workspace", digest(block, step.first));
    give_workspace(block);
}

void unordered_workspace(Scope &scope, const Step &step) {
    void *blocks[3] = {};
    for (int index : {0, 1, 2, 0, 1, 0, 2, 1, 1, 0}) {
        void *&block = blocks[index];
        if (block) {
            note(scope, "unordered", digest(block, step.first));
            give_workspace(std::exchange(block, nullptr));
        } else {
            fill(scope, block = take_workspace(step.first), step.first);
        }
    }
}

void impossible(Scope &scope, const Step &step) {
    for (bool as_tensor : {true, false}) {
        try {
            note(scope, "got",
                 as_tensor ? make_tensor(step.first).defined()
                           : take_workspace(step.first) != nullptr);
        } catch (const std::bad_alloc &) {
            append(scope, "bad_alloc\n");
        }
    }
}

void clear_pools(Scope &, const Step &) {
    tvm::ffi::Function::GetGlobalRequired("vm.builtin.memory_manager.clear")();
}

// Needs next to no stack of its own.
uint64_t use_briefly(Scope &scope, int64_t size) {
    Tensor tensor = filled(scope, make_tensor(size));
    void *block = take_workspace(size);
    fill(scope, block, size);
    uint64_t sum = digest(block, size) + digest(tensor->data, size);
    give_workspace(block);
    return sum;
}

// Stacks and threads

// For callers that pass no argument. `run_pending` must be the next to read it on this thread.
thread_local const Action *pending;

void run_pending() {
    (*pending)();
}

void on_context(size_t stack_size, const Action &action) {
    enum { GUARD = 4096 };
    char *stack = static_cast<char *>(
        mmap(nullptr, GUARD + stack_size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    REQUIRE(mprotect(stack + GUARD, stack_size, PROT_READ | PROT_WRITE) == 0);
    ucontext_t back, context;
    getcontext(&context);
    context.uc_stack = {stack + GUARD, 0, stack_size};
    context.uc_link = &back;
    makecontext(&context, run_pending, 0);
    pending = &action;
    swapcontext(&back, &context);
    pending = nullptr;
    munmap(stack, GUARD + stack_size);
}

void *on_thread(size_t stack_size, Action action) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, stack_size);
    auto start = [](void *action) -> void * { return (*static_cast<Action *>(action))(), nullptr; };
    pthread_t thread;
    void *result = nullptr;
    REQUIRE(pthread_create(&thread, &attributes, start, &action) == 0);
    pthread_join(thread, &result);
    return result;
}

// Both use TVM on the ordinary stack first, since lazy binding needs more than a small one has.
void small_thread(Scope &scope, const Step &step) {
    uint64_t sum = use_briefly(scope, step.second);
    on_thread(8 * mib, [&] { sum += use_briefly(scope, step.second); });
    on_thread(step.first, [&] { sum += use_briefly(scope, step.second); });
    note(scope, "small thread", sum);
}

void small_context(Scope &scope, const Step &step) {
    uint64_t sum = use_briefly(scope, step.second);
    on_context(step.first, [&] { sum += use_briefly(scope, step.second); });
    note(scope, "small context", sum);
}

void context(Scope &scope, const Step &step) {
    on_context(mib, [&] { run_body(scope, step); });
}

// TVM has no cancellation point here, so the thread must get as far as its own.
void cancel(Scope &scope, const Step &step) {
    uint64_t sum = 0;
    void *result = on_thread(mib, [&] {
        pthread_cancel(pthread_self());
        Tensor unwound = make_tensor(step.first);
        sum = use_briefly(scope, step.first);
        pthread_testcancel();
    });
    note(scope, result == PTHREAD_CANCELED ? "cancelled" : "not cancelled", sum);
}

void threads(Scope &scope, const Step &step) {
    std::vector<Scope> others = branch(scope, step.first);
    std::vector<std::thread> all;
    all.reserve(others.size());
    for (Scope &other : others)
        all.emplace_back([&] { run_body(other, step); });
    for (std::thread &thread : all)
        thread.join();
    absorb(scope, others);
}

void tasks(Scope &scope, const Step &step) {
    std::vector<Scope> others = branch(scope, 2);
    std::function<void(int)> task = [&](int index) { run_body(others[index], step); };
    auto start = [](int index, TVMParallelGroupEnv *, void *data) {
        return (*static_cast<decltype(task) *>(data))(index), 0;
    };
    REQUIRE(TVMBackendParallelLaunch(start, &task, 2) == 0);
    absorb(scope, others);
}

void plugin(Scope &scope, const Step &step) {
    const char *libraries = std::getenv("DIFFERENTIAL_LIBRARIES");
    REQUIRE(libraries);
    std::string folder = libraries;
    void *library = dlopen((folder + (step.first ? "/large.so" : "/small.so")).c_str(), RTLD_NOW);
    REQUIRE(library);
    Action action = [&] { run_body(scope, step); };
    pending = &action;
    auto call_back = reinterpret_cast<void (*)(long (*)())>(dlsym(library, "call_back"));
    call_back([] { return run_pending(), 0L; });
    dlclose(library);
}

// The exception frees the body's tensors.
void throw_after(Scope &scope, const Step &step) {
    try {
        std::vector<Scope> inner = branch(scope, 1);
        run_body(inner[0], step);
        throw std::runtime_error(inner[0].log);
    } catch (const std::runtime_error &error) {
        append(scope, error.what());
    }
}

// Signals, processes and limits

void handler(Scope &scope, const Step &step) {
    Action action = [&] { run_body(scope, step); };
    pending = &action;
    // NOLINTNEXTLINE(bugprone-signal-handler): it interrupts nothing but raise
    std::signal(SIGUSR1, [](int) { run_pending(); });
    std::raise(SIGUSR1);
}

sigset_t awaited_signal() {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGUSR2);
    return set;
}

// Every thread of the program blocks this signal. One that did not would die of it.
void await_signal(Scope &scope, const Step &) {
    sigset_t set = awaited_signal();
    kill(getpid(), SIGUSR2);
    note(scope, "signal", sigwaitinfo(&set, nullptr));
}

// The body must end the process.
void in_child(Scope &scope, const Step &step) {
    if (!fork()) {
        scope.prints = true;
        run_body(scope, step);
    }
    int status = -1;
    wait(&status);
    note(scope, "child", status);
}

void under_limit(bool on_data, int64_t margin, const Action &action) {
    std::ifstream statm("/proc/self/statm");
    int64_t pages = 0;
    for (int fields = on_data ? 6 : 1; fields > 0; fields--)
        statm >> pages;
    auto kind = on_data ? RLIMIT_DATA : RLIMIT_AS;
    rlimit before{};
    getrlimit(kind, &before);
    rlimit lower{std::min<rlim_t>(pages * getpagesize() + margin, before.rlim_max),
                 before.rlim_max};
    REQUIRE(setrlimit(kind, &lower) == 0);
    action();
    setrlimit(kind, &before);
}

void limit(Scope &scope, const Step &step) {
    under_limit(step.first, step.second, [&] { run_body(scope, step); });
}

// The limit has room for a tensor or for a malloc block, but not for both.
void reuse_room(Scope &scope, const Step &step) {
    under_limit(step.first, step.second + 100 * mib, [&] {
        note(scope, "room", digest({filled(scope, make_tensor(step.second))}));
        void *volatile block = std::malloc(step.second);
        note(scope, "malloc", block != nullptr);
        std::free(block);
    });
}

// Endings

void finish(Scope &scope, const Step &) {
    scope.kept.push_back(filled(scope, make_tensor(100)));
    check(scope);
    append(scope, "finished\n");
}

// A hand-written stack switch: the entry's return slot holds whatever the stack held.
void quit_on_raw_stack(Scope &scope, const Step &step) {
    Action action = [&] {
        note(scope, "raw stack", use_briefly(scope, 5000));
        _exit(int(step.first));
    };
    pending = &action;
    char *stack = static_cast<char *>(std::aligned_alloc(64, mib));
    std::memset(stack, 0x11, mib);
    jump_to_stack(stack + mib - 64, run_pending);
}

// On a new thread, TVM's pool has one block, calls no malloc and is sound at every instruction.
void exit_in_handler(Scope &, const Step &step) {
    static std::atomic<int> status, rounds;
    status = int(step.first);
    std::signal(SIGALRM, [](int) { std::exit(status); }); // NOLINT(bugprone-signal-handler)
    std::thread thread([] {
        for (;; rounds++)
            give_workspace(take_workspace(5000));
    });
    while (rounds < 100)
        usleep(100);
    pthread_kill(thread.native_handle(), SIGALRM);
    thread.join();
}

void run_body(Scope &scope, const Step &step) {
    static const auto &steps = *new std::map<std::string, void (*)(Scope &, const Step &)>{
        {"tensor", tensor},
        {"storage", storage},
        {"drop", drop},
        {"burst", burst},
        {"workspace", workspace},
        {"unordered_workspace", unordered_workspace},
        {"impossible", impossible},
        {"clear_pools", clear_pools},
        {"small_thread", small_thread},
        {"small_context", small_context},
        {"context", context},
        {"cancel", cancel},
        {"threads", threads},
        {"tasks", tasks},
        {"plugin", plugin},
        {"throw", throw_after},
        {"handler", handler},
        {"await_signal", await_signal},
        {"fork", in_child},
        {"limit", limit},
        {"reuse_room", reuse_room},
        {"check", check},
        {"finish", finish},
        {"quit_on_raw_stack", quit_on_raw_stack},
        {"exit_in_handler", exit_in_handler},
        {"sleep", [](Scope &, const Step &step) { usleep(step.first * 1000); }},
        {"exit", [](Scope &, const Step &step) { std::exit(int(step.first)); }},
        {"quit", [](Scope &, const Step &step) { _exit(int(step.first)); }},
        {"die", [](Scope &, const Step &step) { std::raise(int(step.first)); }}};
    for (const Step &inner : step.body)
        steps.at(inner.name)(scope, inner);
}

Step parse(const char *path) {
    Step script;
    std::ifstream file(path);
    REQUIRE(file.is_open());
    for (std::string line; std::getline(file, line);) {
        Step step;
        std::istringstream(line) >> step.name >> step.first >> step.second;
        if (step.name.empty())
            continue;
        Step *parent = &script;
        for (size_t depth = line.find_first_not_of(' ') / 4; depth > 0; depth--)
            parent = &parent->body.back();
        parent->body.push_back(step);
    }
    return script;
}

} // namespace

int main(int argc, char **argv) {
    REQUIRE(argc == 2);
    sigset_t set = awaited_signal();
    pthread_sigmask(SIG_BLOCK, &set, nullptr);
    // Static, so that exit frees its tensors; after the pool, so that the pool outlives them.
    MemoryManager::Global();
    static Scope scope;
    scope.prints = true;
    run_body(scope, parse(argv[1]));
}
