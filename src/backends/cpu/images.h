#pragma once

#include "backends/backend.h"

namespace kernlet {

// An ImageRecipe, with the weights of its resize worked out.
class ImageFilter {
 public:
  explicit ImageFilter(const ImageRecipe& recipe);

  int64_t workspace_bytes(int threads) const;
  // `out` is [pixels, channels].
  void apply(const ConstView& image, const View& out, Workspace workspace, Executor& executor) const;

 private:
  // The inputs, from `first` on, that make one output along an axis.
  struct Taps {
    int64_t first;
    std::vector<float> weights;
  };

  static std::vector<Taps> taps_along(int64_t given, int64_t resized, int64_t first, int64_t kept);
  int64_t scratch_floats() const;
  template <class Pixel>
  void make_row(const ConstView& image, const Taps& down, float* mixed, float* out, int64_t pitch) const;

  std::vector<Taps> down_, across_;
  std::vector<double> scale_, shift_;
};

}  // namespace kernlet
