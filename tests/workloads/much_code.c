// A library with 32 MiB of code that never runs, and a table of pointers into it whose rows look
// like the start of a vtable.
#include <stdlib.h>

__asm__(".text\n"
        ".balign 8\n"
        "code: .fill 32 << 20\n"
        ".section .data.rel.ro, \"aw\"\n"
        ".balign 8\n"
        ".set at, 0\n"
        ".rept 512\n"
        ".quad 0, code + at, code\n"
        ".set at, at + (64 << 10)\n"
        ".endr\n"
        ".text\n");

// Only a library that calls this is searched for a runtime.
int take(void **block) {
    return posix_memalign(block, 64, 64);
}
