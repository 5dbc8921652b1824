// Does for that copy what the loader would: makes its data writable and fills in addresses.
#include "preload/unwind/embedded_libunwind.h"

#include "common/os/image.h"
#include "common/os/os.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

struct import {
    const char *name;
    void *address;
};

extern const Elf64_Ehdr libunwind_image;
extern const struct import libunwind_imports[];

// libunwind opens a pipe to test addresses in its own address space, which is not used here.
static int refuse_pipe(void) {
    errno = ENOSYS;
    return -1;
}

static void *find_import(const char *name) {
    if (strcmp(name, "pipe2") == 0 || strcmp(name, "pipe") == 0)
        return refuse_pipe;
    const struct import *import = libunwind_imports;
    while (import->name && strcmp(import->name, name) != 0)
        import++;
    return import->address;
}

bool embedded_libunwind_start(void) {
    struct image image = image_from_header(&libunwind_image, (uintptr_t)&libunwind_image, "");
    for (size_t i = 0; i < image.header_count; i++) {
        const Elf64_Phdr *segment = &image.headers[i];
        uintptr_t start = os_round_down_to_page(image.base + segment->p_vaddr);
        uintptr_t end = image.base + segment->p_vaddr + segment->p_memsz;
        if (segment->p_type == PT_LOAD && (segment->p_flags & PF_W) &&
            !os_protect((void *)start, end - start, PROT_READ | PROT_WRITE))
            return false;
    }
    image_relocate(&image, find_import);
    return true;
}
