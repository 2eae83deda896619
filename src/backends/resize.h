#pragma once

#include "backends/backend.h"

namespace kernlet {

// The inputs, from `first` on, that make one output along an axis.
struct ResizeTaps {
  int64_t first;
  std::vector<float> weights;
};

// For each row of the cropped image, and for each of its columns.
std::vector<ResizeTaps> taps_down(const ImageRecipe& recipe);
std::vector<ResizeTaps> taps_across(const ImageRecipe& recipe);

}  // namespace kernlet
