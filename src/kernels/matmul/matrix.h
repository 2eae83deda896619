#pragma once

// Operands as the inner loops take them. Always inlined, since every target compiles these.

#include "core/arithmetic.h"
#include "core/target.h"
#include "kernels/common/row.h"

namespace kernlet {

// NEON packs floats in panels of three registers. Every other panel's width is a power of two.
inline constexpr bool kHasTriplePanels = kIsArm;

// B as a tile reads it: panels of columns, each a run of steps along K. A step is what one lane takes
// in one instruction: a float, two bf16 or four bytes.
struct Panels {
  std::byte* data;
  int64_t step_bytes;
  int64_t columns;  // in a panel
  int64_t panel_bytes;
  bool padded;  // a row's last register may be read whole

  [[gnu::always_inline]] std::byte* at(int64_t step, int64_t column, int64_t lane_bytes) const {
    if constexpr (kHasTriplePanels)
      return data + column / columns * panel_bytes + step * step_bytes + column % columns * lane_bytes;
    return data + (column >> __builtin_ctzll(columns)) * panel_bytes + step * step_bytes +
           (column & (columns - 1)) * lane_bytes;
  }
};

// Plain rows are one panel of this width.
inline constexpr int64_t kOnePanel = int64_t{1} << 60;

// A constant B is kept in panels of this width on every target, as float `Weights` are.
inline constexpr int64_t kConstantPanelColumns = 32;

}  // namespace kernlet
