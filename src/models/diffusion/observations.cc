#include "models/diffusion/observations.h"

#include <cmath>

#include "kernels/common/views.h"
#include "models/value_range.h"

namespace kernlet {
namespace {

// Augmentation can take a float image somewhat outside 0 to 1. Past this, it is one that still runs to 255.
constexpr float kBrightest = 10;

const Observed& find(std::span<const Observed> observation, const Feature& feature) {
  for (const std::string& key : feature.keys) {
    const auto found = std::ranges::find(observation, std::string_view(key), &Observed::key);
    if (found != observation.end()) return *found;
  }
  fail("act: the observation lacks ", feature.is_image() ? "the camera '" : "'", feature.keys.front(),
       "'; it has ",
       observation.empty() ? "no keys" : join(observation, [](auto& entry) { return entry.key; }));
}

float normalized(const Feature& feature, const ConstView& vector, int64_t index) {
  return feature.normalization.apply(index,
                                     static_cast<const float*>(vector.data)[index * vector.strides[0]]);
}

ConstView channels_last(const ConstView& image) {
  if (image.dtype == DType::u8) return image;
  return {image.data,
          image.dtype,
          {image.shape[1], image.shape[2], image.shape[0]},
          {image.strides[1], image.strides[2], image.strides[0]}};
}

}  // namespace

ObservationEncoder::ObservationEncoder(Backend& backend, std::vector<Feature> features, Extent extent,
                                       Executor& executor)
    : features_(std::move(features)), executor_(executor) {
  for (const Feature& feature : features_) {
    width_ += feature.width();
    if (!feature.is_image() || images_) continue;
    // One run makes the back end's scratch, and touches every page before the loop does.
    const uint8_t black = 0;
    std::vector<float> unused(feature.width());
    images_.emplace(backend, *feature.encoder, extent, feature.shape[0])
        .run({&black, {feature.shape[1], feature.shape[2], feature.shape[0]}, {0, 0, 0}}, feature.recipe,
             *feature.encoder, unused);
  }
}

void ObservationEncoder::check_image(std::string_view key, const ConstView& image, const Dims& shape) const {
  const Dims as_bytes{shape[1], shape[2], shape[0]};
  require(
      image.dtype == DType::u8 ? image.shape == as_bytes : image.dtype == DType::f32 && image.shape == shape,
      "act: '", key, "' is ", name(image.dtype), " ", image.shape, "; expected u8 ", as_bytes, " or f32 ",
      shape);
  require_valid("act", "an image", image, {DType::u8, DType::f32});
  if (image.dtype == DType::u8) return;
  const ValueRange range(image, executor_);
  require(range.is_finite(), "act: '", key, "' holds a value that is not finite");
  require(range.lowest >= -kBrightest && range.highest <= kBrightest, "act: '", key, "' runs from ",
          range.lowest, " to ", range.highest, "; expected floats from 0 to 1, or u8");
}

void ObservationEncoder::check(std::span<const Observed> observation) const {
  for (const Feature& feature : features_) {
    const auto& [key, value] = find(observation, feature);
    if (feature.is_image()) {
      check_image(key, value, feature.shape);
      continue;
    }
    require(value.dtype == DType::f32 && value.shape == feature.shape, "act: '", key, "' is ",
            name(value.dtype), " ", value.shape, "; expected f32 ", feature.shape);
    require_valid("act", "a vector", value);
    for (int64_t index = 0; index < feature.width(); ++index) {
      require(std::isfinite(normalized(feature, value, index)), "act: value ", index, " of '", key,
              "' is not finite, or overflows when it is normalized");
    }
  }
}

void ObservationEncoder::encode(std::span<const Observed> observation, std::span<float> out) {
  for (const Feature& feature : features_) {
    const ConstView& value = find(observation, feature).value;
    if (feature.is_image()) {
      images_->run(channels_last(value), feature.recipe, *feature.encoder, out.first(feature.width()));
    } else {
      for (int64_t index = 0; index < feature.width(); ++index)
        out[index] = normalized(feature, value, index);
    }
    out = out.subspan(feature.width());
  }
}

}  // namespace kernlet
