// Shortens the names of C++ functions.
#pragma once

// A demangled name without its return type, template arguments and parameters. Any other name is
// copied whole. The caller frees the result.
char *cpp_names_shorten(const char *function);
