// A STAND-IN, not TVM: the DeviceAPI layout and C API of 0.8 to 0.13, which PyPI no longer offers,
// with a made-up device that returns handles. With -DUNKNOWN_LAYOUT it is like no version of TVM.
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <new>

struct DLDevice {
    int type, id;
};

struct DLDataType {
    uint8_t code, bits;
    uint16_t lanes;
};

namespace tvm::runtime {

// The old String object, which an Optional<String> points at.
struct Text {
    uint32_t type = 3;
    int32_t references = 1;
    void (*deleter)(void *) = nullptr;
    const char *data = nullptr;
    size_t size = 0;
};

struct DeviceAPI {
    virtual ~DeviceAPI() = default;
    virtual void SetDevice() = 0;
    virtual void GetAttr() = 0;
#ifdef UNKNOWN_LAYOUT
    virtual void Novelty() = 0;
#endif
    virtual void GetTargetProperty() {}
    virtual void *AllocDataSpace(DLDevice, size_t size, size_t alignment, DLDataType) = 0;
    virtual void *AllocDataSpace(DLDevice, int dimensions, const int64_t *shape, DLDataType,
                                 Text *const &scope);
    virtual void FreeDataSpace(DLDevice, void *) = 0;
    virtual void CopyTensor() {}
    virtual void CreateStream() {}
    virtual void FreeStream() {}
    virtual void StreamSync() {}
    virtual void SetStream() {}
    virtual void SyncStreamFromTo() {}
    virtual void *AllocWorkspace(DLDevice, size_t, DLDataType);
    virtual void FreeWorkspace(DLDevice, void *);
    virtual void CopyBytes() {}
    static DeviceAPI *Get(DLDevice, bool allow_missing);
};

void *DeviceAPI::AllocDataSpace(DLDevice device, int dimensions, const int64_t *shape,
                                DLDataType dtype, Text *const &scope) {
    if (scope) // a texture: a handle that the flat method never saw
        return reinterpret_cast<void *>(0x70);
    size_t size = dtype.bits / 8;
    for (int i = 0; i < dimensions; i++)
        size *= shape[i];
    return AllocDataSpace(device, size, 128, dtype);
}

void *DeviceAPI::AllocWorkspace(DLDevice device, size_t size, DLDataType dtype) {
    return AllocDataSpace(device, size, 128, dtype);
}

void DeviceAPI::FreeWorkspace(DLDevice device, void *pointer) {
    FreeDataSpace(device, pointer);
}

struct CPUDeviceAPI : DeviceAPI {
    void SetDevice() override {}
    void GetAttr() override {}
#ifdef UNKNOWN_LAYOUT
    void Novelty() override {}
#endif
    void *AllocDataSpace(DLDevice, size_t size, size_t alignment, DLDataType) override {
        void *pointer = nullptr;
        if (posix_memalign(&pointer, alignment, size) != 0)
            throw std::bad_alloc();
        std::puts("own alloc");
        return pointer;
    }
    void FreeDataSpace(DLDevice, void *pointer) override {
        std::free(pointer);
    }
};

struct HandleDevice : CPUDeviceAPI {
    void *AllocDataSpace(DLDevice, size_t, size_t, DLDataType) override {
        return reinterpret_cast<void *>(0x10);
    }
    void FreeDataSpace(DLDevice device, void *handle) override {
        std::printf("device %d frees %p\n", device.id, handle);
    }
};

DeviceAPI *DeviceAPI::Get(DLDevice device, bool) {
    static CPUDeviceAPI cpu;
    static HandleDevice other;
    return device.type == 1 ? &cpu : &other;
}

} // namespace tvm::runtime

using tvm::runtime::DeviceAPI;

extern "C" int TVMDeviceAllocDataSpace(DLDevice device, size_t size, size_t alignment,
                                       DLDataType dtype, void **out) {
    *out = DeviceAPI::Get(device, false)->AllocDataSpace(device, size, alignment, dtype);
    return 0;
}

extern "C" int TVMDeviceAllocDataSpaceWithScope(DLDevice device, int dimensions,
                                                const int64_t *shape, DLDataType dtype,
                                                const char *scope, void **out) {
    tvm::runtime::Text text;
    text.data = scope;
    text.size = scope ? std::strlen(scope) : 0;
    *out = DeviceAPI::Get(device, false)
               ->AllocDataSpace(device, dimensions, shape, dtype, scope ? &text : nullptr);
    return 0;
}

extern "C" int TVMDeviceFreeDataSpace(DLDevice device, void *pointer) {
    DeviceAPI::Get(device, false)->FreeDataSpace(device, pointer);
    return 0;
}

extern "C" int use_runtime() {
    const DLDataType float32{2, 32, 1};
    const int64_t shape[] = {16, 32, 4};
    const DLDevice devices[] = {{1, 0}, {1, 0}, {4, 0}, {4, 1}, {4, 0}};
    void *blocks[5];
    TVMDeviceAllocDataSpace(devices[0], 7000, 256, float32, &blocks[0]);
    TVMDeviceAllocDataSpaceWithScope(devices[1], 3, shape, float32, nullptr, &blocks[1]);
    TVMDeviceAllocDataSpace(devices[2], 100, 64, float32, &blocks[2]);
    TVMDeviceAllocDataSpace(devices[3], 200, 64, float32, &blocks[3]);
    TVMDeviceAllocDataSpaceWithScope(devices[4], 3, shape, float32, "global.texture", &blocks[4]);
    for (int i = 0; i < 5; i++)
        TVMDeviceFreeDataSpace(devices[i], blocks[i]);
    return 0;
}
