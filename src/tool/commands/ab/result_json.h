// The result of `tvmem ab` as JSON.
#pragma once

#include "tool/commands/ab/result.h"

#include <stdio.h>

void result_json_write(FILE *stream, const struct result *result);
