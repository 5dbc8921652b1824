// Programs for a runtime that is compiled into them, with another library or other settings.
#include "program.h"

namespace {

// libc++ keeps a short string inside the object, and a long one behind its third word.
void scoped_storage(const Arguments &) {
    for (AllocatorType type : {kPooled, kNaive}) {
        Allocator *allocator = MemoryManager::GetOrCreateAllocator(cpu, type);
        for (const char *scope : {"", "global", "global.texture", "global.texture-weight-nhwc"}) {
            try {
                Buffer buffer = allocator->Alloc(cpu, {2, mib}, bytes, scope);
                std::memset(buffer.data, 1, 2 * mib);
                allocator->Free(buffer);
                std::printf("'%s' is served\n", scope);
            } catch (const std::exception &) {
                std::printf("'%s' is refused\n", scope);
            }
        }
    }
}

void aligned_workspace(const Arguments &) {
    for (int round = 0; round < 3; round++) {
        std::vector<void *> blocks;
        for (size_t size = 1; size < mib; size = size * 2 + 1) {
            blocks.push_back(take_workspace(size));
            REQUIRE(uintptr_t(blocks.back()) % tvm::runtime::kTempAllocaAlignment == 0);
        }
        for (; !blocks.empty(); blocks.pop_back())
            give_workspace(blocks.back());
    }
    std::printf("%d\n", tvm::runtime::kTempAllocaAlignment);
}

// The runtime throws with the program's own unwinder.
void refusal(const Arguments &) {
    DeviceAPI *api = DeviceAPI::Get(cpu);
    for (int i = 0; i < 2; i++) {
        try {
            if (i)
                take_workspace(size_t{1} << 60);
            else
                api->AllocDataSpace(cpu, size_t{1} << 60, 64, bytes);
        } catch (const std::bad_alloc &) {
            std::puts("caught");
        }
        api->FreeDataSpace(cpu, api->AllocDataSpace(cpu, 777, 64, bytes));
        give_workspace(take_workspace(777));
    }
}

} // namespace

int main(int argc, char **argv) {
    return run_case(argc, argv,
                    {{"scoped_storage", scoped_storage},
                     {"aligned_workspace", aligned_workspace},
                     {"refusal", refusal}});
}
