// See criterion.h beside this file.
#pragma once

#include "criterion.h"

#define cr_make_param_array(type, values, count) ((struct parameters){values, sizeof(type), count})

#define ParameterizedTestParameters(group, name) \
    static struct parameters group##_##name##_values(void)

#define ParameterizedTest(parameter, group, name)                                  \
    static void group##_##name(parameter);                                         \
    static void group##_##name##_call(void *value) {                               \
        group##_##name(value);                                                     \
    }                                                                              \
    AT_START(group##_##name##_add) {                                               \
        runner_add(#group, #name, group##_##name##_call, group##_##name##_values); \
    }                                                                              \
    static void group##_##name(parameter)
