// Lets any Python reach the real runtime through ctypes, with or without the GIL.
#include "program.h"

extern "C" void allocate(int64_t size) {
    make_tensor(size);
}
