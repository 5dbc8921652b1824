// C++ programs that take memory from the host in every way. Each prints the kernel's high-water
// mark last. Tests find a line by the `at:` comment on it.
#include "program.h"

#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <fstream>
#include <thread>

namespace {

void *fill(void *block, size_t size) {
    REQUIRE(block && block != MAP_FAILED);
    std::memset(block, 1, size);
    asm volatile("" : : "r"(block) : "memory");
    return block;
}

__attribute__((always_inline)) inline char *map(size_t size, int sharing = MAP_PRIVATE) {
    return static_cast<char *>(
        mmap(nullptr, size, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0));
}

void print_high_water_mark() {
    std::ifstream status("/proc/self/status");
    for (std::string word; status >> word;)
        if (int64_t kib = 0; word == "VmHWM:" && status >> kib)
            std::printf("%ld\n", kib << 10);
    std::fflush(stdout);
}

void tiny(const Arguments &) {
    filled_tensor(1000);
}

void staged(const Arguments &) {
    std::vector<char> staging(64 * mib, 1); // at: staged
    Tensor weights = make_tensor(64 * mib);
    weights.CopyFromBytes(staging.data(), staging.size());
}

// Block number n has n MiB.
void every_call(const Arguments &) {
    Tensor tensor = filled_tensor(mib);
    void *aligned = nullptr;
    REQUIRE(posix_memalign(&aligned, 4096, 2 * mib) == 0); // at: call 2
    void *blocks[] = {
        std::malloc(mib),                        // at: call 1
        aligned,                                 //
        std::calloc(3, mib),                     // at: call 3
        std::realloc(std::malloc(mib), 4 * mib), // at: call 4
        std::aligned_alloc(64, 5 * mib),         // at: call 5
        memalign(64, 6 * mib),                   // at: call 6
        valloc(7 * mib),                         // at: call 7
        pvalloc(8 * mib),                        // at: call 8
    };
    char *array = new char[9 * mib];                               // at: call 9
    char *mapped = map(10 * mib);                                  // at: call 10
    void *moved = mremap(map(mib), mib, 11 * mib, MREMAP_MAYMOVE); // at: call 11
    for (size_t i = 0; i < std::size(blocks); i++)
        fill(blocks[i], (i + 1) * mib);
    fill(array, 9 * mib);
    fill(mapped, 10 * mib);
    fill(moved, 11 * mib);
    munmap(moved, 11 * mib);
    munmap(mapped, 10 * mib);
    delete[] array;
    for (void *block : blocks)
        std::free(block);
}

// 40 MiB of the mapping is resident when the tensor comes.
void cut_mapping(const Arguments &) {
    filled_tensor(1000);
    char *pages = map(80 * mib); // at: cut_mapping
    fill(pages, 60 * mib);
    munmap(pages + 10 * mib, 10 * mib);
    madvise(pages + 30 * mib, 10 * mib, MADV_DONTNEED);
    filled_tensor(64 * mib);
}

void shared_mapping(const Arguments &) {
    filled_tensor(1000);
    munmap(fill(map(48 * mib, MAP_SHARED), 48 * mib), 48 * mib); // at: shared_mapping
}

char zeroed[48 * mib];

void static_data(const Arguments &) {
    fill(zeroed, sizeof zeroed);
    filled_tensor(8 * mib);
}

// With the argument "unguarded", no mapping lies below a stack, as from glibc 2.42.
void deep_stacks(const Arguments &arguments) {
    enum { THREADS = 8 };
    if (arguments == Arguments{"unguarded"}) {
        pthread_attr_t attributes;
        pthread_getattr_default_np(&attributes);
        pthread_attr_setguardsize(&attributes, 0);
        REQUIRE(pthread_setattr_default_np(&attributes) == 0);
    }
    pthread_barrier_t together;
    pthread_barrier_init(&together, nullptr, THREADS);
    std::vector<std::thread> threads;
    threads.reserve(THREADS);
    for (int i = 0; i < THREADS; i++)
        threads.emplace_back([&] {
            char frame[4 * mib];
            fill(frame, sizeof frame);
            pthread_barrier_wait(&together);
            {
                Tensor tensor = filled_tensor(mib);
                pthread_barrier_wait(&together);
            }
            pthread_barrier_wait(&together); // a thread that ends gives its stack back unseen
        });
    for (std::thread &thread : threads)
        thread.join();
}

void small_blocks(const Arguments &) {
    filled_tensor(1000);
    std::vector<void *> blocks(1 << 16);
    for (void *&block : blocks)
        block = fill(std::malloc(1024), 1024); // at: small_blocks
    for (void *block : blocks)
        std::free(block);
}

void brief_spike(const Arguments &) {
    for (int i = 0; i < 2000; i++) {
        size_t size = i == 1234 ? 64 * mib : mib / 4;
        std::free(fill(std::malloc(size), size)); // at: brief_spike
        filled_tensor(1000);
    }
}

void killed(const Arguments &) {
    Tensor tensor = filled_tensor(8 * mib);
    fill(std::malloc(96 * mib), 96 * mib); // at: killed
    print_high_water_mark();
    raise(SIGKILL);
}

// Threads allocate, map and use stdio while the process forks and a timer's handler maps too.
void contended(const Arguments &) {
    std::atomic<bool> done = false;
    std::vector<std::thread> threads;
    threads.reserve(3);
    filled_tensor(1000);
    struct sigaction action = {};
    action.sa_handler = [](int) { munmap(fill(map(mib), 1), mib); };
    action.sa_flags = SA_RESTART;
    sigaction(SIGALRM, &action, nullptr);
    itimerval often = {{0, 700}, {0, 700}};
    setitimer(ITIMER_REAL, &often, nullptr);
    for (int i = 0; i < 3; i++)
        threads.emplace_back([&done] {
            std::vector<void *> kept;
            for (size_t turn = 0; !done; turn++) {
                for (size_t size = 2000; size < 60000; size += 1000)
                    std::free(fill(std::malloc(size), 8));
                if (kept.size() < 400)
                    kept.push_back(fill(std::malloc(100000), 100000));
                std::fclose(std::fopen("/dev/null", "w"));
                filled_tensor(int64_t(turn % 7 + 1) << 14);
            }
            for (void *block : kept)
                std::free(block);
        });
    for (int i = 0; i < 100; i++) {
        pid_t child = fork();
        if (!child) {
            std::free(fill(std::malloc(mib), mib));
            _exit(0);
        }
        int status = -1;
        REQUIRE(waitpid(child, &status, 0) == child && status == 0);
    }
    done = true;
    for (std::thread &thread : threads)
        thread.join();
    often = {};
    setitimer(ITIMER_REAL, &often, nullptr);
}

// glibc aborts with its arena's lock held, and the handler blocks no signal.
void crash_handler(const Arguments &) {
    filled_tensor(1000);
    std::thread([] {}).join();
    static void *pages = map(64 * mib);
    struct sigaction action = {};
    action.sa_handler = [](int) {
        munmap(fill(pages, 64 * mib), 64 * mib);
        fill(map(96 * mib), 96 * mib);
        _exit(7);
    };
    action.sa_flags = SA_NODEFER;
    sigaction(SIGABRT, &action, nullptr);
    void *volatile block = std::malloc(5000);
    fill(std::malloc(5000), 5000);
    std::free(block);
    std::free(block); // NOLINT: the fault is the point
}

void raw_forks(const Arguments &) {
    filled_tensor(1000);
    std::atomic<bool> done = false;
    std::thread busy([&done] {
        while (!done)
            std::free(fill(std::malloc(100000), 8));
    });
    void *pages = map(mib);
    for (int i = 0; i < 200; i++) {
        pid_t child = _Fork();
        if (!child)
            _exit(munmap(pages, mib));
        int status = -1;
        REQUIRE(waitpid(child, &status, 0) == child && status == 0);
    }
    done = true;
    busy.join();
}

void refusals(const Arguments &) {
    Tensor tensor = filled_tensor(1000);
    volatile size_t impossible = size_t{1} << 60;
    void *block = fill(std::malloc(32 * mib), 32 * mib);
    errno = 0;
    REQUIRE(!std::malloc(impossible) && errno == ENOMEM);
    REQUIRE(!std::calloc(impossible, impossible));
    REQUIRE(!std::realloc(block, impossible)); // at: refusals
    REQUIRE(map(impossible) == MAP_FAILED && errno == ENOMEM);
    REQUIRE(munmap(static_cast<char *>(block) + 1, mib) == -1 && errno == EINVAL);
    errno = EDOM;
    std::free(fill(std::malloc(32 * mib), 32 * mib));
    REQUIRE(errno == EDOM);
} // NOLINT: the block is to stay

} // namespace

int main(int argc, char **argv) {
    run_case(argc, argv,
             {{"tiny", tiny},
              {"staged", staged},
              {"every_call", every_call},
              {"cut_mapping", cut_mapping},
              {"shared_mapping", shared_mapping},
              {"static_data", static_data},
              {"deep_stacks", deep_stacks},
              {"small_blocks", small_blocks},
              {"brief_spike", brief_spike},
              {"killed", killed},
              {"contended", contended},
              {"crash_handler", crash_handler},
              {"raw_forks", raw_forks},
              {"refusals", refusals}});
    print_high_water_mark();
}
