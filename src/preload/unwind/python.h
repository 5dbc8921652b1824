// Reads CPython's frames straight from its memory, without the GIL and without linking to it. A
// thread reads only its own frames, which cannot change meanwhile.
#pragma once

#include "common/os/image.h"

enum python_support { PYTHON_ABSENT, PYTHON_UNKNOWN, PYTHON_KNOWN };

// Looks for an interpreter and stores its version.
enum python_support python_start(char *version, size_t size);

// Does this image hold an interpreter whose frames can be read?
bool python_is_interpreter(const struct image *image);

bool python_found(void);
bool python_exiting(void);

// Such as 12 for Python 3.12; 0 unless python_found.
unsigned python_minor_version(void);

struct python_text {
    const void *data;
    size_t length, width; // in characters; bytes per character
};

// False unless the object is a plain str. Reads only the object's header. Call only if
// python_found.
bool python_text_of(const void *object, struct python_text *text);

struct python_frame {
    struct python_text file, function;
    uint32_t line;
    const void *locals; // where its first local variable would lie
};

// Visits the calling thread's frames, innermost first. Call only if python_found.
void python_walk(unsigned max, void (*visit)(const struct python_frame *, void *), void *context);

// A hash of the calling thread's stack, which costs far less than working out its line numbers. 0
// if the thread has no frame. Call only if python_found.
uint64_t python_digest(unsigned max);

// Writes as much as fits as UTF-8, with no NUL, and returns its length.
size_t python_encode(const struct python_text *text, char *out, size_t size);

void python_after_fork_in_child(void);
