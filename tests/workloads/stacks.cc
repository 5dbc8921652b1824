// C++ programs whose stacks are hard to take, or are unwound through the hooks.
#include "program.h"

#include <tvm/ffi/extra/module.h>
#include <tvm/ffi/function.h>

#include <csignal>
#include <ctime>
#include <dlfcn.h>
#include <filesystem>
#include <fstream>
#include <stdexcept>
#include <sys/mman.h>
#include <sys/wait.h>
#include <thread>
#include <ucontext.h>
#include <unistd.h>

// Keeps a function whole and its name plain, so that tests can look for it in a stack.
#define NAMED extern "C" __attribute__((noinline))

NAMED void allocate(long size) {
    make_tensor(size);
    give_workspace(take_workspace(size));
    asm volatile("");
}

NAMED void use_tvm() {
    allocate(100);
    asm volatile("");
}

NAMED void afterwards() {
    allocate(777);
    asm volatile("");
}

namespace {

void on_thread(size_t size, void (*function)()) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    REQUIRE(pthread_attr_setstacksize(&attributes, size) == 0);
    auto enter = [](void *called) -> void * {
        reinterpret_cast<void (*)()>(called)();
        return nullptr;
    };
    pthread_t thread;
    REQUIRE(pthread_create(&thread, &attributes, enter, reinterpret_cast<void *>(function)) == 0);
    pthread_join(thread, nullptr);
}

// The guard is wide, so that a large frame cannot step over it.
void on_context(size_t size, void (*function)()) {
    char *guard = static_cast<char *>(
        mmap(nullptr, mib + size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    REQUIRE(mprotect(guard + mib, size, PROT_READ | PROT_WRITE) == 0);
    ucontext_t back;
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = {guard + mib, 0, size};
    context.uc_link = &back;
    makecontext(&context, function, 0);
    swapcontext(&back, &context);
}

// thread|context first|later|child
void small_stack(const Arguments &arguments) {
    if (arguments[1] != "first")
        allocate(1);
    if (pid_t child = arguments[1] == "child" ? fork() : 0) {
        int status = -1;
        waitpid(child, &status, 0);
        std::exit(WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status));
    }
    if (arguments[0] == "thread")
        on_thread(PTHREAD_STACK_MIN, use_tvm);
    else
        on_context(8192, use_tvm);
}

[[noreturn]] void coroutine_entry() {
    use_tvm();
    std::_Exit(0);
}

// The entry's return slot holds whatever the stack held.
void coroutine(const Arguments &arguments) {
    char *stack = static_cast<char *>(std::aligned_alloc(64, mib));
    std::memset(stack, std::stoi(arguments[0]), mib);
    jump_to_stack(stack + mib - 64, coroutine_entry);
}

// New threads that spend their time in malloc, for a CPU profiler to interrupt.
void busy_in_malloc(const Arguments &) {
    use_tvm();
    for (int i = 0; i < 50; i++)
        std::thread([] {
            for (timespec spent{}; spent.tv_nsec < 8000000 && !spent.tv_sec;) {
                for (int n = 0; n < 1000; n++) {
                    void *volatile block = std::malloc(5000);
                    std::free(block);
                }
                clock_gettime(CLOCK_THREAD_CPUTIME_ID, &spent);
            }
        }).join();
}

// Hands allocate() to each_frame() in the library that is named.
void frames(const Arguments &arguments) {
    void *library = dlopen(arguments[0].c_str(), RTLD_NOW);
    REQUIRE(library);
    reinterpret_cast<void (*)(void (*)(long))>(dlsym(library, "each_frame"))(allocate);
}

// Prints the calls that call_counter.c sees while a new thread allocates from a new stack.
void count_calls(const Arguments &) {
    static auto *calls = reinterpret_cast<long *(*)()>(dlsym(RTLD_DEFAULT, "counted_calls"));
    static DeviceAPI *api = DeviceAPI::Get(cpu);
    REQUIRE(calls);
    use_tvm();
    REQUIRE(calls()[0] > 0);
    auto measure = [] {
        long mallocs = calls()[0];
        long walks = calls()[1];
        REQUIRE(api->AllocDataSpace(cpu, 555, 64, bytes) && take_workspace(555));
        std::printf("%ld %ld\n", calls()[0] - mallocs, calls()[1] - walks);
    };
    on_thread(mib, measure);
    on_context(mib, measure);
}

void belongings(const Arguments &) {
    use_tvm();
    std::ifstream maps("/proc/self/maps");
    for (std::string line; std::getline(maps, line);)
        if (line.find(" r-xp ") != std::string::npos && line.find('/') != std::string::npos)
            std::printf("library %s\n", line.substr(line.rfind('/') + 1).c_str());
    for (const auto &entry : std::filesystem::directory_iterator("/proc/self/fd"))
        std::printf("descriptor %s\n", entry.path().filename().c_str());
}

std::string way_out;

int leave(int, TVMParallelGroupEnv *, void *) {
    if (way_out == "throw")
        throw std::runtime_error("thrown");
    if (way_out == "exit")
        pthread_exit(nullptr);
    pthread_cancel(pthread_self());
    pthread_testcancel();
    return 0;
}

void leave_a_kernel(const std::string &library) {
    using tvm::ffi::Function;
    Function::SetGlobal("test.fail_if",
                        Function::FromTyped([](double) { leave(0, nullptr, nullptr); }));
    Tensor values = Tensor::Empty({4}, {kDLFloat, 32, 1}, cpu);
    std::memset(values->data, 0, 16);
    tvm::ffi::Module::LoadFromFile(library)->GetFunction("may_fail").value()(values, values);
}

// allocation|task|kernel throw|exit|cancel KERNELS. The same thread allocates once it is outside.
void unwind(const Arguments &arguments) {
    struct Guard {
        ~Guard() {
            afterwards();
        }
    };
    // A static libgcc sets itself up on its first throw. Without one, a thread's exit aborts.
    try {
        throw std::exception();
    } catch (const std::exception &) {
        way_out = arguments[1];
    }
    std::thread([&] {
        Guard guard;
        try {
            if (arguments[0] == "allocation")
                make_tensor(int64_t{1} << 60);
            else if (arguments[0] == "task")
                TVMBackendParallelLaunch(leave, nullptr, 1);
            else
                leave_a_kernel(arguments[2]);
            REQUIRE(!"it returned");
        } catch (const std::exception &) {
            std::puts("caught");
        }
    }).join();
}

} // namespace

int main(int argc, char **argv) {
    return run_case(argc, argv,
                    {{"small_stack", small_stack},
                     {"coroutine", coroutine},
                     {"busy_in_malloc", busy_in_malloc},
                     {"frames", frames},
                     {"count_calls", count_calls},
                     {"belongings", belongings},
                     {"unwind", unwind}});
}
