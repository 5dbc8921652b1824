// Judges a site by the new highs in its count of blocks, where the program's calls tell nothing.
#pragma once

#include "tool/analysis/findings/judge.h"

enum { RISES_LEAST = 10 };

// The bytes that it has leaked, or 0.
uint64_t rises_leaked(const struct judge *judge, const struct joined_site *site);
