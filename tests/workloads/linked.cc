// C++ programs linked to the wheel's runtime, for interception and routing.
#include "program.h"

#include <tvm/ffi/extra/module.h>
#include <tvm/ffi/function.h>

#include <dlfcn.h>
#include <link.h>
#include <malloc.h>
#include <stdexcept>
#include <thread>
#include <typeinfo>

namespace app {

__attribute__((noinline)) Tensor load_weights(int64_t size) {
    Tensor weights = make_tensor(size); // at: weights
    std::memset(weights->data, 1, size);
    return weights;
}

} // namespace app

namespace {

void counts(const Arguments &arguments) {
    Tensor weights = app::load_weights(8 * mib); // at: caller
    for (AllocatorType type : {kPooled, kNaive}) {
        Allocator *allocator = MemoryManager::GetOrCreateAllocator(cpu, type);
        allocator->Free(allocator->Alloc(cpu, 5000, 64, bytes));
        allocator->Free(allocator->Alloc(cpu, {10, 100}, bytes, "global"));
        allocator->Empty({300}, bytes, cpu);
    }
    give_workspace(take_workspace(100));
    DeviceAPI *api = DeviceAPI::Get(cpu);
    api->FreeWorkspace(cpu, api->AllocWorkspace(cpu, 200));
    auto kernels = tvm::ffi::Module::LoadFromFile(arguments[0] + "/kernels.so");
    Tensor four = Tensor::Empty({4}, DLDataType{kDLFloat, 32, 1}, cpu);
    std::memset(four->data, 0, 16);
    // A tensor that takes only part of its storage, as the VM's planner makes them.
    Allocator *pool = MemoryManager::GetOrCreateAllocator(cpu, kPooled);
    Storage storage(pool->Alloc(cpu, {4096}, bytes, "global"), pool);
    Tensor part = pool->Empty({4}, DLDataType{kDLFloat, 32, 1}, cpu);
    const_cast<DLTensor *>(static_cast<const DLTensor *>(part.operator->()))->data =
        storage->buffer.data;
    (*kernels->GetFunction("takes_3m"))(four, part);
}

// The argument is where the library's private mallctl lies within it.
void arenas(const Arguments &arguments) {
    Dl_info shim;
    REQUIRE(dladdr(dlsym(RTLD_DEFAULT, "TVMDeviceAllocDataSpace"), &shim));
    auto *mallctl = reinterpret_cast<int (*)(const char *, void *, size_t *, void *, size_t)>(
        static_cast<char *>(shim.dli_fbase) + std::stoul(arguments[0], nullptr, 16));
    auto show = [&](const char *scope, void *pointer) {
        unsigned arena = 0;
        size_t size = sizeof arena;
        REQUIRE(mallctl("arenas.lookup", &arena, &size, &pointer, sizeof pointer) == 0);
        std::printf("%s %u\n", scope, arena);
    };
    Allocator *pool = MemoryManager::GetOrCreateAllocator(cpu, kPooled);
    for (int round = 0; round < 3; round++) { // later rounds come from the thread's caches
        for (int64_t size : {int64_t{0}, int64_t{4096}, int64_t{100000}, 9 * mib}) {
            int64_t small = std::min<int64_t>(size, 100000); // a large tensor has a mapping instead
            show("cpu:0/tensor/global", make_tensor(small)->data);
            show("cpu:1/tensor/global", Tensor::Empty({small}, bytes, DLDevice{kDLCPU, 1})->data);
            show("cpu:0/storage/global", pool->Empty({size}, bytes, cpu)->data);
            void *scratch = take_workspace(size);
            show("cpu:0/workspace/global", scratch);
            give_workspace(scratch);
        }
    }
}

size_t malloc_bytes() {
    struct mallinfo2 info = mallinfo2();
    return info.uordblks + info.hblkhd;
}

// Prints what the program can see of who allocates, in MiB.
void owner(const Arguments &) {
    Allocator *pool = MemoryManager::GetOrCreateAllocator(cpu, kPooled);
    size_t before = malloc_bytes();
    Tensor tensor = make_tensor(4 * mib);
    void *scratch = take_workspace(2 * mib);
    Buffer kept = pool->Alloc(cpu, mib, 64, bytes);
    pool->Free(pool->Alloc(cpu, 8 * mib, 64, bytes));
    std::printf("malloc %zu, pool %zu\n", (malloc_bytes() - before) / mib,
                pool->UsedMemory() / mib);
    pool->Free(kept);
    give_workspace(scratch);
    for (const char *name :
         {"malloc", "free", "posix_memalign", "_Unwind_RaiseException", "_Unwind_Resume"}) {
        Dl_info info;
        dladdr(dlsym(RTLD_DEFAULT, name), &info);
        std::printf("%s %s\n", name, basename(info.dli_fname));
    }
}

template <typename Attempt> void show_error(Attempt attempt) {
    try {
        attempt();
        std::puts("no error");
    } catch (const tvm::ffi::Error &error) {
        std::printf("ffi::Error %s %s\n", error.kind().c_str(), error.message().c_str());
    } catch (const std::exception &error) {
        std::printf("%s\n", typeid(error).name());
    }
}

void errors(const Arguments &arguments) {
    auto kernels = tvm::ffi::Module::LoadFromFile(arguments[0] + "/kernels.so");
    Tensor four = Tensor::Empty({4}, DLDataType{kDLFloat, 32, 1}, cpu);
    Allocator *pool = MemoryManager::GetOrCreateAllocator(cpu, kPooled);
    show_error([] { make_tensor(mib << 27); });
    show_error([] { take_workspace(mib << 27); });
    show_error([] { DeviceAPI::Get(cpu)->AllocDataSpace(cpu, 100, 24, bytes); });
    show_error([] { Tensor::Empty({4}, bytes, cpu, tvm::ffi::String("global.vtcm")); });
    show_error([&] { pool->Alloc(cpu, mib << 27, 64, bytes); });
    show_error([&] { pool->Alloc(cpu, {4}, bytes, "global.texture"); });
    show_error([&] { (*kernels->GetFunction("impossible"))(four, four); });
    show_error([&] { (*kernels->GetFunction("takes_3m"))(1); });
    REQUIRE(make_tensor(100)->data);
}

void alignment(const Arguments &) {
    DeviceAPI *api = DeviceAPI::Get(cpu);
    Allocator *naive = MemoryManager::GetOrCreateAllocator(cpu, kNaive);
    for (size_t alignment = 64; alignment <= 4096; alignment *= 2) {
        for (size_t size : {0, 1, 3, 65}) {
            void *data = api->AllocDataSpace(cpu, size, alignment, bytes);
            Buffer buffer = naive->Alloc(cpu, size, alignment, bytes);
            Tensor wide =
                Tensor::Empty({int64_t(size)}, DLDataType{kDLUInt, 8, uint16_t(alignment)}, cpu);
            void *scratch = take_workspace(size);
            for (void *pointer : {data, buffer.data, wide->data})
                REQUIRE(pointer && reinterpret_cast<uintptr_t>(pointer) % alignment == 0);
            REQUIRE(scratch && reinterpret_cast<uintptr_t>(scratch) % 64 == 0);
            give_workspace(scratch);
            naive->Free(buffer);
            api->FreeDataSpace(cpu, data);
        }
    }
}

struct LateWorkspace {
    void *small = take_workspace(1000), *large = take_workspace(mib);
    LateWorkspace() = default;
    LateWorkspace(const LateWorkspace &) = delete;
    LateWorkspace &operator=(const LateWorkspace &) = delete;
    ~LateWorkspace() {
        give_workspace(small);
        give_workspace(large);
    }
};

void late_free(const Arguments &) {
    static Tensor tensor = make_tensor(mib);
    auto hold = [] { thread_local LateWorkspace late; };
    std::thread(hold).join();
    hold();
    std::exit(7);
}

} // namespace

int main(int argc, char **argv) {
    return run_case(argc, argv,
                    {{"counts", counts},
                     {"arenas", arenas},
                     {"owner", owner},
                     {"errors", errors},
                     {"alignment", alignment},
                     {"late_free", late_free}});
}
