// The library is built twice. libtvmem-host.so also interposes malloc and mmap; libtvmem.so exports
// nothing but TVM's hooks.
#pragma once

#include "base/base.h"

// Which of the two is this?
bool interposed_host(void);
