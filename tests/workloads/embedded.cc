// Uses a runtime that is linked into the same file: a program, or with -DLIBRARY a library.
#include "program.h"

extern "C" __attribute__((visibility("default"))) int use_runtime() {
    DeviceAPI *api = DeviceAPI::Get(cpu);
    const int64_t shape[] = {2, mib};
    void *tensor = api->AllocDataSpace(cpu, 2, shape, bytes);
    Allocator *pool = MemoryManager::GetOrCreateAllocator(cpu, kPooled);
    for (int64_t size = mib; size <= 4 * mib; size += mib)
        pool->Free(pool->Alloc(cpu, size, 64, bytes));
    give_workspace(take_workspace(3 * mib));
    api->FreeDataSpace(cpu, tensor);
    std::printf("pool keeps %zu\n", pool->UsedMemory() / mib);
    return 0;
}

#ifndef LIBRARY
int main() {
    return use_runtime();
}
#endif
