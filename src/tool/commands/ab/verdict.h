// The words for what `tvmem ab` found.
#pragma once

#include "tool/commands/ab/outcome.h"

// As in "1.52 times faster: ratio 0.658 (0.610 to 0.710)". The measure must have been compared.
char *verdict_clause(const struct measure *measure, enum metric metric);

// All of a compared outcome's clauses, in one line.
char *verdict_sentence(const struct outcome *outcome, const char *baseline);
