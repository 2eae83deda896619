#pragma once

// Operands as the inner loops take them. Always inlined, since every target compiles these.

#include "core/arithmetic.h"
#include "kernlet/view.h"

namespace kernlet {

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
  [[gnu::always_inline]] int64_t row_bytes() const { return row_stride * element_bytes(dtype); }
};

// B as a tile reads it: panels of columns, each a run of steps along K. A step is what one lane takes
// in one instruction: a float, two bf16 or four bytes.
struct Panels {
  std::byte* data;
  int64_t step_bytes;
  int64_t columns;  // in a panel: a power of two
  int64_t panel_bytes;
  bool padded;  // a row's last register may be read whole

  [[gnu::always_inline]] std::byte* at(int64_t step, int64_t column, int64_t lane_bytes) const {
    return data + (column >> __builtin_ctzll(columns)) * panel_bytes + step * step_bytes +
           (column & (columns - 1)) * lane_bytes;
  }
};

// Plain rows are one panel of this width.
inline constexpr int64_t kOnePanel = int64_t{1} << 60;

// A constant B is kept in panels of this width on every target, as float `Weights` are.
inline constexpr int64_t kConstantPanelColumns = 32;

}  // namespace kernlet
