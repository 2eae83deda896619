#pragma once

// Buffers as kernels take them.

#include "backends/backend.h"
#include "backends/cuda/kernels/kernels.h"
#include "backends/float_buffer.h"

namespace kernlet::cuda {

// A single row stands for every row.
inline Rows rows_of(const Buffer& buffer) { return {first_of(buffer), buffer.rows == 1 ? 0 : buffer.stride}; }

// For a buffer's sizes, which allocate() has checked, and for what is no larger.
inline int narrow(int64_t size) { return static_cast<int>(size); }

inline Buffer dense_buffer(std::byte* memory, int64_t rows, int64_t columns) {
  return {reinterpret_cast<DeviceMemory*>(memory), 0, rows, columns, columns};
}

}  // namespace kernlet::cuda
