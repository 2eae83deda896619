#pragma once

#include <cstdint>

#include "kernlet/view.h"

namespace kernlet {

// One axis of a view, as inner loops take it. Null data stands for an absent optional argument.
struct Row {
  void* data;
  int64_t stride;
  DType dtype;
};

// Inner loops never write to an input, so one type serves both directions.
[[gnu::always_inline]] inline Row dense_row(const float* data) {
  return {const_cast<float*>(data), 1, DType::f32};
}

[[gnu::always_inline]] inline Row advanced(Row row, int64_t elements) {
  row.data = static_cast<char*>(row.data) + elements * element_bytes(row.dtype);
  return row;
}

// The same row from its element `first` on.
[[gnu::always_inline]] inline Row tail_of(Row row, int64_t first) {
  return advanced(row, first * row.stride);
}

}  // namespace kernlet
