#pragma once

#include <cmath>

#include "kernlet/reduce.h"

namespace kernlet {

// Of an input, which is checked before it can reach a model's state.
struct ValueRange {
  ValueRange(const ConstView& values, Executor& executor) {
    constexpr int kAxes[] = {0, 1, 2};
    min(values, std::span(kAxes).first(values.rank()), {&lowest, Dims{}}, executor);
    max(values, std::span(kAxes).first(values.rank()), {&highest, Dims{}}, executor);
  }

  bool is_finite() const { return std::isfinite(lowest) && std::isfinite(highest); }

  float lowest = 0;
  float highest = 0;
};

}  // namespace kernlet
