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
[[gnu::always_inline]] inline std::byte* as_operand(const void* data) {
  return static_cast<std::byte*>(const_cast<void*>(data));
}

[[gnu::always_inline]] inline Row dense_row(const float* data) { return {as_operand(data), 1, DType::f32}; }

[[gnu::always_inline]] inline Row advanced(Row row, int64_t elements) {
  row.data = static_cast<char*>(row.data) + elements * element_bytes(row.dtype);
  return row;
}

// The same row from its element `first` on.
[[gnu::always_inline]] inline Row tail_of(Row row, int64_t first) {
  return advanced(row, first * row.stride);
}

// Two axes of a view. Null data stands for an absent optional argument.
struct Matrix {
  std::byte* data;
  int64_t row_stride;
  int64_t column_stride;
  DType dtype;

  // The part whose first element is [row, column].
  [[gnu::always_inline]] Matrix from(int64_t row, int64_t column) const {
    if (data == nullptr) return *this;
    return {data + (row * row_stride + column * column_stride) * element_bytes(dtype), row_stride,
            column_stride, dtype};
  }
  [[gnu::always_inline]] Matrix transposed() const { return {data, column_stride, row_stride, dtype}; }
  [[gnu::always_inline]] Row row(int64_t index) const { return {from(index, 0).data, column_stride, dtype}; }
  [[gnu::always_inline]] int64_t row_bytes() const { return row_stride * element_bytes(dtype); }
};

[[gnu::always_inline]] inline Matrix as_plane(Row row) {
  return {static_cast<std::byte*>(row.data), 0, row.stride, row.dtype};
}

}  // namespace kernlet
