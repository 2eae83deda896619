#pragma once

#include "backends/resize.h"

namespace kernlet {

// An ImageRecipe, with the weights of its resize worked out.
class ImageFilter {
 public:
  explicit ImageFilter(const ImageRecipe& recipe);

  int64_t workspace_bytes(int threads) const;
  // `out` is [pixels, channels].
  void apply(const ConstView& image, const View& out, Workspace workspace, Executor& executor) const;

 private:
  int64_t scratch_floats() const;
  template <class Pixel>
  void make_row(const ConstView& image, const ResizeTaps& down, float* mixed, float* out,
                int64_t pitch) const;

  std::vector<ResizeTaps> down_, across_;
  std::vector<double> scale_, shift_;
};

}  // namespace kernlet
