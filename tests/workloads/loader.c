// Opens libraries and calls use_runtime() in each. Usage: loader local|deep LIBRARY...
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

int main(int argc, char **argv) {
    int flags = RTLD_LAZY | RTLD_LOCAL | (strcmp(argv[1], "deep") == 0 ? RTLD_DEEPBIND : 0);
    for (int round = 0; round < 2; round++) {
        for (int i = 2; i < argc; i++) {
            void *library = dlopen(argv[i], flags);
            int (*use)(void) = library ? dlsym(library, "use_runtime") : NULL;
            if (!use)
                fprintf(stderr, "%s\n", dlerror());
            if (!use || use() != 0)
                return 1;
        }
    }
    return 0;
}
