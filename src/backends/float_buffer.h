#pragma once

// For the back ends whose buffers are plain floats. Models never include it.

#include "backends/buffer.h"

namespace kernlet {

inline float* first_of(const Buffer& buffer) {
  return buffer.absent() ? nullptr : reinterpret_cast<float*>(buffer.memory) + buffer.offset;
}

}  // namespace kernlet
