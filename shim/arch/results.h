// C++ returns most objects by constructing them at an address that the caller passes. The library
// writes such a function in C with that address as its first argument and as its return value.
// These macros bridge to the processor's real calling convention.
//
//   RESULT_CALL(type, function, place, ...)  calls a C++ function; `type` is its type in C
//   RESULT_ENTRY(name, function)             declares `name`, by which C++ can call a C function
//
// The C function must be a RESULT_FUNCTION. It has at most eight arguments, each in one register.
#pragma once

#define RESULT_FUNCTION __attribute__((used))

#if defined(__x86_64__)
#include "arch/x86_64/results.h"
#elif defined(__aarch64__)
#include "arch/aarch64/results.h"
#endif
