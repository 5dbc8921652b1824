// Releases that came when their thread could not take the lock, as during a fork.
//
// A release is noted before it is carried out, and the tables catch up before they next change. So
// a block that takes a missed one's address is never mistaken for it.
#pragma once

#include "common/base/base.h"

// Needs no lock. A `size` of 0 is a block from malloc. If there are too many, one is lost, and its
// site keeps the bytes until the address is used again.
void missed_add(uintptr_t address, uint64_t size);

// Hands over each that has been noted. For one thread at a time.
void missed_take_all(void (*release)(uintptr_t address, uint64_t size));
