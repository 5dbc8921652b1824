// A STAND-IN, not tvm-ffi: a module of one kernel, as releases that do not exist might make it.
// Every object has a cookie before it, and a function keeps its context in a new place.
//
//   -DCELL        Optional<Function> is an Any cell, as in 0.1.13
//   -DFLAGGED     Optional<Function> begins with a flag
//   -DDESTRUCTOR  ModuleObj has a virtual destructor
//   -DNEW_METHOD  ModuleObj has another pure method before GetFunction
//   -DREFUSES     TVMFFIFunctionCreate fails
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace tvm::ffi {

enum { SMALL_STRING = 11, FUNCTION = 68 };
constexpr uint64_t COOKIE = 0xc00c1e;

struct Any {
    int32_t type;
    uint32_t length;
    char bytes[8];
};

using SafeCall = int(void *, const Any *, int32_t, Any *);

struct Function {
    uint64_t references = 1;
    int32_t type = FUNCTION, padding = 0;
    void *deleter = nullptr;
    SafeCall *safe_call = nullptr;
    void *cpp_call = nullptr;
    SafeCall *callback = nullptr;
    void (*destroy)(void *) = nullptr;
    void *context = nullptr;
};

struct Allocation {
    uint64_t cookie = COOKIE;
    Function function;
};

static int live_functions;

static int forward(void *self, const Any *values, int32_t count, Any *result) {
    auto *function = static_cast<Function *>(self);
    return function->callback(function->context, values, count, result);
}

static Function *make_function(void *context, SafeCall *callback, void (*destroy)(void *)) {
    Function *function = &(new Allocation)->function;
    function->safe_call = forward;
    function->callback = callback;
    function->destroy = destroy;
    function->context = context;
    live_functions++;
    return function;
}

struct Optional {
#if defined(CELL)
    uint64_t type = FUNCTION;
#elif defined(FLAGGED)
    uint64_t has_value = 1;
#endif
    Function *function = nullptr;
    ~Optional() {} // so that it is returned through memory
};

struct ModuleObj {
#ifdef DESTRUCTOR
    virtual ~ModuleObj() = default;
#endif
    virtual const char *kind() const = 0;
    virtual int GetPropertyMask() const;
#ifdef NEW_METHOD
    virtual int Novelty() = 0;
#endif
    virtual Optional GetFunction(const Any &name) = 0;
    virtual bool ImplementsFunction();
    virtual void ImportModule();
    virtual void ClearImports();
};

int ModuleObj::GetPropertyMask() const {
    return 0;
}

bool ModuleObj::ImplementsFunction() {
    return true;
}

void ModuleObj::ImportModule() {}
void ModuleObj::ClearImports() {}

static int kernel(void *, const Any *, int32_t count, Any *) {
    std::printf("the kernel got %d arguments\n", count);
    return 0;
}

struct LibraryModuleObj : ModuleObj {
    const char *kind() const override {
        return "library";
    }
#ifdef NEW_METHOD
    int Novelty() override {
        return 7;
    }
#endif
    Optional GetFunction(const Any &) override {
        Optional found;
        found.function = make_function(nullptr, kernel, nullptr);
        return found;
    }
};

} // namespace tvm::ffi

using namespace tvm::ffi;

extern "C" void TVMFFIGetVersion(uint32_t version[3]) {
    const uint32_t next[] = {0, 1, 99};
    std::memcpy(version, next, sizeof next);
}

extern "C" int TVMFFIFunctionCreate(void *context, SafeCall *callback, void (*destroy)(void *),
                                    Function **out) {
#ifdef REFUSES
    return -1;
#else
    *out = make_function(context, callback, destroy);
    return 0;
#endif
}

extern "C" int TVMFFIObjectDecRef(Function *function) {
    auto *allocation = reinterpret_cast<Allocation *>(reinterpret_cast<uint64_t *>(function) - 1);
    if (allocation->cookie != COOKIE)
        std::abort();
    if (function->destroy)
        function->destroy(function->context);
    delete allocation;
    live_functions--;
    return 0;
}

extern "C" int use_runtime() {
    static LibraryModuleObj library;
    ModuleObj *volatile module = &library;
#ifdef NEW_METHOD
    std::printf("%d\n", module->Novelty());
#endif
    Function *function = module->GetFunction({SMALL_STRING, 3, "add"}).function;
    Any result{};
    function->safe_call(function, nullptr, 0, &result);
    TVMFFIObjectDecRef(function);
    std::printf("%d functions are left\n", live_functions);
    return 0;
}
