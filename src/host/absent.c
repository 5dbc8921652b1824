// What libtvmem.so has in place of the rest of this folder.
#include "host/interposed.h"

bool interposed_host(void) {
    return false;
}
