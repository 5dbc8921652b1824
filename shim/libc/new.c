// Hooks for C++'s new and delete. libstdc++'s operators call malloc and free, and need no hook.
// Another malloc brings its own, which do not call them. The hooks are rebound and not exported,
// since a program may have no operators to forward to.
#include "libc/block.h"
#include "libc/interposed.h"
#include "libc/next.h"

// Every form has one to three arguments, each of one word, so one signature passes them all on.
typedef void *new_function(size_t size, uintptr_t second, uintptr_t third);
typedef void delete_function(void *pointer, uintptr_t second, uintptr_t third);

// `kind` is the start of the mangled name, which differs between one object and an array.
// clang-format off
#define EACH_NEW(X, kind)     \
    X(kind##m)                \
    X(kind##mRKSt9nothrow_t)  \
    X(kind##mSt11align_val_t) \
    X(kind##mSt11align_val_tRKSt9nothrow_t)
#define EACH_DELETE(X, kind)    \
    X(kind##Pv)                 \
    X(kind##Pvm)                \
    X(kind##PvRKSt9nothrow_t)   \
    X(kind##PvSt11align_val_t)  \
    X(kind##PvmSt11align_val_t) \
    X(kind##PvSt11align_val_tRKSt9nothrow_t)
// clang-format on

#define DEFINE_NEW(name)                                                                          \
    static new_function *real##name;                                                              \
    static void *hook##name(size_t size, uintptr_t second, uintptr_t third) {                     \
        return block_is_wanted(size, CALLER) ? block_noted(real##name(size, second, third), size) \
                                             : real##name(size, second, third);                   \
    }
#define DEFINE_DELETE(name)                                                    \
    static delete_function *real##name;                                        \
    static void hook##name(void *pointer, uintptr_t second, uintptr_t third) { \
        block_release(pointer);                                                \
        real##name(pointer, second, third);                                    \
    }
#define LIST(name) {#name, hook##name, (void **)&real##name},

EACH_NEW(DEFINE_NEW, _Znw)
EACH_NEW(DEFINE_NEW, _Zna)
EACH_DELETE(DEFINE_DELETE, _Zdl)
EACH_DELETE(DEFINE_DELETE, _Zda)

// An image's deletes are rebound before its news, so that the free of a recorded block is never
// missed.
static const struct rebound_call operators[] = {EACH_DELETE(LIST, _Zdl) EACH_DELETE(LIST, _Zda)
                                                    EACH_NEW(LIST, _Znw) EACH_NEW(LIST, _Zna)};

struct rebound_calls interposed_operators(void) {
    return (struct rebound_calls){operators, COUNT_OF(operators)};
}
