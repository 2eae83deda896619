#pragma once

#include "models/diffusion/unet.h"

namespace kernlet {

// A BatchNorm is folded into the convolution, which leaves `norm` with no groups.
struct ResnetBlock {
  NormedConv first, second, shortcut;
};

inline constexpr int kResnetStages = 4;

struct EncoderWeights {
  NormedConv stem;
  std::vector<ResnetBlock> stages[kResnetStages];
  DeviceConv keypoints;
  Buffer grid;  // [pixels, 2]
  DeviceLinear out;
};

// What is left of an image after the stem, the pooling, and the three stages that halve it.
inline Extent encoded_extent(Extent image) { return image.halved().halved().halved().halved().halved(); }

// ResNet, spatial softmax, a linear layer and ReLU. Its buffers serve any weights of the same shape.
class ImageEncoder {
 public:
  ImageEncoder(Backend& backend, const EncoderWeights& shaped_like, Extent extent, int64_t channels);

  void run(const ConstView& image, const DeviceRecipe& recipe, const EncoderWeights& weights,
           std::span<float> features);

 private:
  void run_conv(const NormedConv& layer, const Buffer& x, Extent extent, const Buffer& out);

  Backend& backend_;
  Extent extent_;
  Buffer image_, stem_;
  // A block's input, what is between its convolutions, and its result.
  Buffer stages_[kResnetStages][3];
  Buffer logits_, places_, features_;
};

}  // namespace kernlet
