// Stands in for the dlsym of glibc before 2.34, which calls calloc until that has succeeded once.
#include <dlfcn.h>
#include <stdlib.h>

void *dlsym(void *handle, const char *name) {
    static void *volatile error_state;
    if (!error_state)
        error_state = calloc(1, 32);
    void *(*real)(void *, const char *) = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.34");
    return real(handle, name);
}
