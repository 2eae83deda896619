#include "backends/resize.h"

#include <cmath>

#include "core/arithmetic.h"

namespace kernlet {
namespace {

// A triangle as wide as the step between outputs, or at least between inputs, cut off at the image's edges.
std::vector<ResizeTaps> taps_along(int64_t given, int64_t resized, int64_t first, int64_t kept) {
  const double step = static_cast<double>(given) / static_cast<double>(resized), reach = std::max(step, 1.0);
  std::vector<ResizeTaps> all;
  for (int64_t output = first; output < first + kept; ++output) {
    const double centre = (static_cast<double>(output) + 0.5) * step - 0.5;
    const auto weight = [&](int64_t input) {
      return 1 - std::abs(static_cast<double>(input) - centre) / reach;
    };
    const int64_t begin = larger(0, static_cast<int64_t>(std::floor(centre - reach)) + 1),
                  end = smaller(given, static_cast<int64_t>(std::ceil(centre + reach)));
    double total = 0;
    for (int64_t input = begin; input < end; ++input) total += weight(input);
    ResizeTaps& taps = all.emplace_back(ResizeTaps{begin, {}});
    for (int64_t input = begin; input < end; ++input)
      taps.weights.push_back(static_cast<float>(weight(input) / total));
  }
  return all;
}

}  // namespace

std::vector<ResizeTaps> taps_down(const ImageRecipe& recipe) {
  return taps_along(recipe.given.height, recipe.resized.height, recipe.top, recipe.cropped.height);
}

std::vector<ResizeTaps> taps_across(const ImageRecipe& recipe) {
  return taps_along(recipe.given.width, recipe.resized.width, recipe.left, recipe.cropped.width);
}

}  // namespace kernlet
