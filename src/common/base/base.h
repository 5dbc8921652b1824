// Small macros that every part of the project uses.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define KIB ((uint64_t)1 << 10)
#define MIB ((uint64_t)1 << 20)
#define GIB ((uint64_t)1 << 30)
#define MIN_PAGE_BYTES ((size_t)4096) // the smallest on any machine; see os_page_bytes()
#define NS_PER_MS ((uint64_t)1000000)
#define NS_PER_SECOND ((uint64_t)1000000000)

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))
#define CLEANUP(function) __attribute__((cleanup(function)))

// A hot hook inlines all that it calls, across files, up to the functions marked NOINLINE.
#define FLATTEN __attribute__((flatten))
#define NOINLINE __attribute__((noinline))

// The library is loaded at start-up, so its thread-local data never needs a lookup or malloc.
#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))

static inline uint64_t distance_u64(uint64_t a, uint64_t b) {
    return a > b ? a - b : b - a;
}

static inline uint64_t min_u64(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

static inline uint64_t max_u64(uint64_t a, uint64_t b) {
    return a > b ? a : b;
}

// a - b, or zero if that would be negative.
static inline uint64_t excess(uint64_t a, uint64_t b) {
    return a > b ? a - b : 0;
}

// `unit` is a power of two.
static inline uint64_t round_up(uint64_t value, uint64_t unit) {
    return (value + unit - 1) & ~(unit - 1);
}
