// Each processor's folder defines these. They look at the code from `at`, read nothing from `end`
// on, and give 0 for any other instruction than theirs.
#pragma once

#include "common/base/base.h"

// Every instruction starts at a multiple of this.
extern const size_t instruction_alignment;

// Where a direct call or jump leads.
uintptr_t instruction_target(const uint8_t *at, const uint8_t *end);

// The word from which a call or jump takes its target.
uintptr_t instruction_slot(const uint8_t *at, const uint8_t *end);

// The same for a linker's stub, which may begin with other instructions.
uintptr_t instruction_stub_slot(const uint8_t *at, const uint8_t *end);

// The constant address that is made a function's result.
uintptr_t instruction_result(const uint8_t *at, const uint8_t *end);
