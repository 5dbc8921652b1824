// Stand-ins for 10,000 kernels, each of which takes workspace at a place of its own.
#include <stdint.h>

void *TVMBackendAllocWorkspace(int device_type, int id, uint64_t size, int code, int bits);
int TVMBackendFreeWorkspace(int device_type, int id, void *pointer);

enum { CPU = 1, FLOAT = 2 };

// Kernels call through pointers.
static __typeof__(TVMBackendAllocWorkspace) *volatile take = TVMBackendAllocWorkspace;
static __typeof__(TVMBackendFreeWorkspace) *volatile give = TVMBackendFreeWorkspace;

// clang-format off
#define TEN(each, n) each(n##0) each(n##1) each(n##2) each(n##3) each(n##4) \
                     each(n##5) each(n##6) each(n##7) each(n##8) each(n##9)
#define HUNDRED(each, n) TEN(each, n##0) TEN(each, n##1) TEN(each, n##2) TEN(each, n##3) \
    TEN(each, n##4) TEN(each, n##5) TEN(each, n##6) TEN(each, n##7) TEN(each, n##8) TEN(each, n##9)
#define THOUSAND(each, n) HUNDRED(each, n##0) HUNDRED(each, n##1) HUNDRED(each, n##2) \
    HUNDRED(each, n##3) HUNDRED(each, n##4) HUNDRED(each, n##5) HUNDRED(each, n##6) \
    HUNDRED(each, n##7) HUNDRED(each, n##8) HUNDRED(each, n##9)
#define ALL(each) THOUSAND(each, 10) THOUSAND(each, 11) THOUSAND(each, 12) THOUSAND(each, 13) \
    THOUSAND(each, 14) THOUSAND(each, 15) THOUSAND(each, 16) THOUSAND(each, 17) \
    THOUSAND(each, 18) THOUSAND(each, 19)
// clang-format on

#define DEFINE(number)                                 \
    static void kernel_##number(void) {                \
        give(CPU, 0, take(CPU, 0, number, FLOAT, 32)); \
    }
#define LIST(number) kernel_##number,

ALL(DEFINE)

void (*const many_kernels[])(void) = {ALL(LIST)};
