// The last moment before Python frees other threads' frames is its `atexit` list. Joining that
// list needs the GIL, which the shim never takes: so it queues a pending call, and the main thread
// does the joining between two bytecodes. A program that uses TVM on its main thread alone never
// gets here.
#include "stats/python_exit.h"

#include "core/os.h"

#include <stdatomic.h>

#define PATIENCE_NS NS_PER_SECOND

enum { METH_NOARGS = 4 };

static struct {
    int (*add_pending_call)(int (*)(void *), void *);
    void *(*import_module)(const char *);
    void *(*new_function)(void *definition, void *self, void *module);
    void *(*call_method)(void *object, const char *name, const char *format, ...);
    void *(*from_bool)(long);
    void (*release)(void *);
} api;

static atomic_bool requested, closed;
static atomic_uint readers;

bool python_exit_start(const struct image *interpreter) {
    api.add_pending_call = image_symbol(interpreter, "Py_AddPendingCall", NULL);
    api.import_module = image_symbol(interpreter, "PyImport_ImportModule", NULL);
    api.new_function = image_symbol(interpreter, "PyCFunction_NewEx", NULL);
    api.call_method = image_symbol(interpreter, "PyObject_CallMethod", NULL);
    api.from_bool = image_symbol(interpreter, "PyBool_FromLong", NULL);
    api.release = image_symbol(interpreter, "Py_DecRef", NULL);
    return api.add_pending_call && api.import_module && api.new_function && api.call_method &&
           api.from_bool && api.release;
}

static void *wait_for_readers(void *self, void *unused) {
    closed = true;
    for (uint64_t start = os_now(); readers && os_now() - start < PATIENCE_NS;)
        os_pause();
    return api.from_bool(0);
}

static int join_atexit(void *unused) {
    static struct {
        const char *name;
        void *(*function)(void *, void *);
        int flags;
        const char *doc;
    } definition = {"tvmem_wait_for_readers", wait_for_readers, METH_NOARGS, NULL};
    void *module = api.import_module("atexit");
    void *function = module ? api.new_function(&definition, NULL, NULL) : NULL;
    void *result = function ? api.call_method(module, "register", "(O)", function) : NULL;
    api.release(result);
    api.release(function);
    api.release(module);
    return result ? 0 : -1; // the exception, a Ctrl-C perhaps, is the program's
}

bool python_exit_hold(void) {
    if (UNLIKELY(!requested) && !atomic_exchange(&requested, true) &&
        api.add_pending_call(join_atexit, NULL) != 0) {
        requested = false;
        return false;
    }
    readers++;
    if (!closed)
        return true;
    readers--;
    return false;
}

void python_exit_release(void) {
    readers--;
}

void python_exit_after_fork_in_child(void) {
    readers = 0;
}
