// A STAND-IN, not TVM: like its C runtime, it has the three C functions and no DeviceAPI.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

struct device {
    int type, id;
};

int TVMDeviceAllocDataSpace(struct device device, size_t size, size_t alignment, uint32_t dtype,
                            void **out) {
    puts("own alloc");
    *out = malloc(size);
    return *out ? 0 : -1;
}

int TVMDeviceAllocDataSpaceWithScope(struct device device, int dimensions, const int64_t *shape,
                                     uint32_t dtype, const char *scope, void **out) {
    return TVMDeviceAllocDataSpace(device, (size_t)shape[0] * 4, 64, dtype, out);
}

int TVMDeviceFreeDataSpace(struct device device, void *pointer) {
    free(pointer);
    return 0;
}

int use_runtime(void) {
    const struct device cpu = {1, 0};
    const uint32_t float32 = 2 | 32 << 8 | 1 << 16;
    void *flat = NULL;
    void *scoped = NULL;
    int status =
        TVMDeviceAllocDataSpace(cpu, 7000, 4, float32, &flat) |
        TVMDeviceAllocDataSpaceWithScope(cpu, 1, (int64_t[]){2048}, float32, NULL, &scoped);
    return status | TVMDeviceFreeDataSpace(cpu, flat) | TVMDeviceFreeDataSpace(cpu, scoped);
}
