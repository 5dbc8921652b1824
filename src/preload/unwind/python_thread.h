// Reads the calling thread's name from Python, without the GIL.
#pragma once

#include "common/base/base.h"

struct python_thread_name {
    uint8_t length; // 0 if the thread has no name, or it could not be read
    char text[63];  // UTF-8, with no NUL
};

// The name of its threading.Thread as of now, or "MainThread". Takes no lock and calls no malloc.
void python_thread_name(struct python_thread_name *name);
