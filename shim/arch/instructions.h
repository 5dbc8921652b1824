// Decodes single instructions. Each processor's folder defines these functions. They decode the
// code at `at`, never read at or past `end`, and return 0 for any other kind of instruction.
#pragma once

#include "common/base/base.h"

// Every instruction starts at a multiple of this.
extern const size_t instruction_alignment;

// Where a direct call or jump leads.
uintptr_t instruction_target(const uint8_t *at, const uint8_t *end);

// The address of the GOT entry from which an indirect call or jump takes its target.
uintptr_t instruction_slot(const uint8_t *at, const uint8_t *end);

// The same for a PLT stub, which may begin with other instructions.
uintptr_t instruction_stub_slot(const uint8_t *at, const uint8_t *end);

// The constant address that is loaded into the return register.
uintptr_t instruction_result(const uint8_t *at, const uint8_t *end);
