// x86-64 passes the result's address as the first argument, so no bridge is needed. See
// arch/results.h.
#pragma once

#define RESULT_CALL(type, function, ...) ((type *)(function))(__VA_ARGS__)

#define RESULT_ENTRY(name, function) \
    static __typeof__(function)(name) __attribute__((alias(#function)))
