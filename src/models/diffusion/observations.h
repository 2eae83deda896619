#pragma once

#include "kernlet/diffusion_policy.h"
#include "models/diffusion/image_encoder.h"

namespace kernlet {

// x * scale + shift, for each value of a vector or each channel of an image.
struct Affine {
  std::vector<double> scale, shift;

  float apply(int64_t index, float value) const {
    return static_cast<float>(value * scale[index] + shift[index]);
  }
};

struct Feature {
  // The keys that an observation may have it under.
  std::vector<std::string> keys;
  Dims shape;
  Affine normalization = {};
  // For a camera.
  DeviceRecipe recipe = {};
  std::shared_ptr<const EncoderWeights> encoder = {};

  bool is_image() const { return shape.rank() == 3; }
  // How many values it adds to the condition for each observation.
  int64_t width() const { return is_image() ? encoder->out.matrix.rows : shape[0]; }
};

// From a raw observation to its part of the condition.
class ObservationEncoder {
 public:
  // `features` are in the condition's order. The encoders take images of `extent`.
  ObservationEncoder(Backend& backend, std::vector<Feature> features, Extent extent, Executor& executor);

  int64_t width() const { return width_; }
  void check(std::span<const Observed> observation) const;
  // For one that has been checked.
  void encode(std::span<const Observed> observation, std::span<float> out);

 private:
  void check_image(std::string_view key, const ConstView& image, const Dims& shape) const;

  std::vector<Feature> features_;
  std::optional<ImageEncoder> images_;
  Executor& executor_;
  int64_t width_ = 0;
};

}  // namespace kernlet
