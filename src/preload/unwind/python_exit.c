// The last moment before Python frees other threads' frames is its `atexit` list. Joining that
// list needs the GIL, which the shim never takes: so it queues a pending call, and the main thread
// does the joining between two bytecodes. A program that uses TVM on its main thread alone never
// gets here.
//
// The call interrupts the program anywhere, so it runs no Python code, which could raise or run the
// program's signal handlers. It imports nothing either: `atexit` is built in, and its C function
// is taken from the interpreter's table of such modules.
#include "preload/unwind/python_exit.h"

#include "common/os/loaded.h"
#include "common/os/os.h"

#include <stdatomic.h>
#include <string.h>

#define PATIENCE_NS NS_PER_SECOND

enum { METH_NOARGS = 4 };

// PyMethodDef, PyModuleDef and struct _inittab, which are part of the stable ABI.
struct method {
    const char *name;
    void *(*function)(void *, void *);
    int flags;
    const char *doc;
};

struct module_definition {
    void *head[8];
    struct method *methods;
};

struct builtin_module {
    const char *name;
    const struct module_definition *(*define)(void);
};

static struct {
    const struct builtin_module *const *builtin_modules;
    int (*add_pending_call)(int (*)(void *), void *);
    void *(*new_function)(struct method *, void *self, void *module);
    void *(*new_capsule)(void *pointer, const char *name, void (*destroy)(void *));
    void *(*call)(void *function, ...);
    void *(*from_bool)(long);
    void (*release)(void *);
    void (*clear_error)(void);
} api;

static atomic_bool requested, closed;
static atomic_uint readers;

bool python_exit_start(const struct image *interpreter) {
    api.builtin_modules = loaded_first("PyImport_Inittab", NULL);
    api.add_pending_call = image_symbol(interpreter, "Py_AddPendingCall", NULL);
    api.new_function = image_symbol(interpreter, "PyCFunction_NewEx", NULL);
    api.new_capsule = image_symbol(interpreter, "PyCapsule_New", NULL);
    api.call = image_symbol(interpreter, "PyObject_CallFunctionObjArgs", NULL);
    api.from_bool = image_symbol(interpreter, "PyBool_FromLong", NULL);
    api.release = image_symbol(interpreter, "Py_DecRef", NULL);
    api.clear_error = image_symbol(interpreter, "PyErr_Clear", NULL);
    return api.builtin_modules && api.add_pending_call && api.new_function && api.new_capsule &&
           api.call && api.from_bool && api.release && api.clear_error;
}

static void *wait_for_readers(void *self, void *unused) {
    closed = true;
    for (uint64_t start = os_now(); readers && os_now() - start < PATIENCE_NS;)
        os_pause();
    return api.from_bool(0);
}

// multiprocessing empties the list in its children, and it must then be joined again.
static void note_dropped(void *capsule) {
    if (!closed)
        requested = false;
}

static struct method *find_register(void) {
    const struct builtin_module *module = *api.builtin_modules;
    while (module->name && strcmp(module->name, "atexit") != 0)
        module++;
    struct method *method = module->name ? module->define()->methods : NULL;
    while (method && method->name && strcmp(method->name, "register") != 0)
        method++;
    return method && method->name ? method : NULL;
}

static int join_atexit(void *unused) {
    static struct method waiter = {"tvmem_wait_for_readers", wait_for_readers, METH_NOARGS, NULL};
    struct method *method = find_register();
    void *register_function = method ? api.new_function(method, NULL, NULL) : NULL;
    void *capsule = register_function ? api.new_capsule(&waiter, NULL, note_dropped) : NULL;
    void *function = capsule ? api.new_function(&waiter, capsule, NULL) : NULL;
    void *result = function ? api.call(register_function, function, NULL) : NULL;
    if (!result) {
        closed = true; // other threads do without Python lines
        api.clear_error();
    }
    api.release(result);
    api.release(function);
    api.release(capsule);
    api.release(register_function);
    return 0;
}

bool python_exit_hold(void) {
    if (UNLIKELY(!requested) && !closed && !atomic_exchange(&requested, true) &&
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
