// When preloaded, makes tvm-ffi claim the version in STANDIN_FFI_VERSION.
#include <stdint.h>
#include <stdlib.h>

void TVMFFIGetVersion(uint32_t version[3]) {
    char *text = getenv("STANDIN_FFI_VERSION");
    for (int i = 0; text && i < 3; i++)
        version[i] = (uint32_t)strtoul(text + (i > 0), &text, 10);
}
