// The result of `tvmem ab` as the JSON document that docs/formats.md describes.
#pragma once

#include "tool/commands/ab/result.h"

#include <stdio.h>

void result_json_write(FILE *stream, const struct result *result);
