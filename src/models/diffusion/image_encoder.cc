#include "models/diffusion/image_encoder.h"

namespace kernlet {

ImageEncoder::ImageEncoder(Backend& backend, const EncoderWeights& shaped_like, Extent extent,
                           int64_t channels)
    : backend_(backend), extent_(extent), image_(backend.allocate(extent.pixels(), channels)) {
  extent = extent.halved();
  stem_ = backend_.allocate(extent.pixels(), shaped_like.stem.conv.outputs);
  for (int stage = 0; stage < kResnetStages; ++stage) {
    extent = extent.halved();
    for (Buffer& buffer : stages_[stage])
      buffer = backend_.allocate(extent.pixels(), shaped_like.stages[stage].front().first.conv.outputs);
  }
  logits_ = backend_.allocate(extent.pixels(), shaped_like.keypoints.outputs);
  places_ = backend_.allocate(1, 2 * logits_.columns);
  features_ = backend_.allocate(1, shaped_like.out.matrix.rows);
}

void ImageEncoder::run_conv(const NormedConv& layer, const Buffer& x, Extent extent, const Buffer& out) {
  backend_.convolve(x, extent, layer.conv, out);
  if (layer.norm.groups > 0) backend_.group_norm(out, layer.norm, out);
}

void ImageEncoder::run(const ConstView& image, const DeviceRecipe& recipe, const EncoderWeights& weights,
                       std::span<float> features) {
  backend_.upload_image(image, recipe, image_);
  run_conv(weights.stem, image_, extent_, stem_);
  // ReLU and a maximum commute, and there are a quarter as many values after it.
  Buffer x = stages_[0][0];
  backend_.max_pool(stem_, extent_.halved(), x);
  backend_.activate(x, {Function::relu}, x);

  Extent extent = extent_.halved().halved();
  for (int stage = 0; stage < kResnetStages; ++stage) {
    auto [input, inner, out] = std::to_array(stages_[stage]);
    for (const ResnetBlock& block : weights.stages[stage]) {
      run_conv(block.first, x, extent, inner);
      if (!block.shortcut.conv.absent()) {
        run_conv(block.shortcut, x, extent, input);
        extent = extent.halved();
      }
      backend_.activate(inner, {Function::relu}, inner);
      run_conv(block.second, inner, extent, out);
      backend_.activate(out, {Function::relu, input}, out);
      std::swap(input, out);
      x = input;
    }
  }
  backend_.convolve(x, extent, weights.keypoints, logits_);
  backend_.spatial_softmax(logits_, weights.grid, places_);
  backend_.linear(places_, weights.out.matrix, {.bias = weights.out.bias}, features_);
  backend_.activate(features_, {Function::relu}, features_);
  backend_.download(features_, features);
}

}  // namespace kernlet
