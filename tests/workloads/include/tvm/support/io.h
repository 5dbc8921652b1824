// The wheel's tensor.h includes this header, and the wheel does not ship it. These declarations let
// its inline save and load functions parse; the tests never call them.
#pragma once

#include <cstddef>

namespace tvm::support {
struct Stream {
    template <typename... Arguments> size_t Write(const Arguments &...);
    template <typename... Arguments> size_t Read(const Arguments &...);
    template <typename... Arguments> void WriteArray(const Arguments &...);
    template <typename... Arguments> bool ReadArray(const Arguments &...);
};
} // namespace tvm::support
