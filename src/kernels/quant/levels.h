#pragma once

// A whole array as bytes with one scale, as ONNX's DynamicQuantizeLinear defines it.

#include <span>

#include "kernels/common/dispatch.h"
#include "kernlet/executor.h"

namespace kernlet {

// x = (level - zero) * scale
struct LevelGrid {
  float scale;
  uint8_t zero;
};

// The grid spans x and 0. A NaN in x makes its scale NaN.
LevelGrid quantize_to_levels(std::span<const float> x, std::span<uint8_t> levels, Executor& executor);

struct LevelLoops {
  using HasByteDotVariants = void;
  // How far values go past 0, as the bits of a float. Those order like magnitudes, with NaN on top.
  struct Reach {
    int32_t below;
    int32_t above;
  };

  Target target;
  Reach (*reach)(const float* x, int64_t count);
  void (*round)(const float* x, uint8_t* levels, int64_t count, LevelGrid grid);
};

}  // namespace kernlet
