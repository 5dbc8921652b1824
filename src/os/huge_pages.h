// Turns resident pages into transparent huge pages, with MADV_COLLAPSE from Linux 6.1.
#pragma once

#include "base/base.h"

// False too if the system has huge pages turned off. It reads a file.
bool huge_pages_can_collapse(void);

// The range is of whole huge pages. False if no more of its mapping is worth trying.
bool huge_pages_collapse(uintptr_t start, size_t size);
