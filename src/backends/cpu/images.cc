#include "backends/cpu/images.h"

#include "core/arena.h"
#include "core/parallel.h"

namespace kernlet {

ImageFilter::ImageFilter(const ImageRecipe& recipe)
    : down_(taps_down(recipe)), across_(taps_across(recipe)), scale_(recipe.scale), shift_(recipe.shift) {}

int64_t ImageFilter::scratch_floats() const {
  return round_up(across_.back().first + std::ssize(across_.back().weights), kLanes);
}

int64_t ImageFilter::workspace_bytes(int threads) const {
  return threads * scratch_floats() * int64_t{sizeof(float)} + kAlignment;
}

template <class Pixel>
void ImageFilter::make_row(const ConstView& image, const ResizeTaps& down, float* mixed, float* out,
                           int64_t pitch) const {
  const int64_t begin = across_.front().first,
                end = across_.back().first + std::ssize(across_.back().weights), step = image.strides[1];
  for (int64_t channel = 0; channel < std::ssize(scale_); ++channel) {
    const Pixel* row =
        static_cast<const Pixel*>(image.data) + down.first * image.strides[0] + channel * image.strides[2];
    std::fill(mixed + begin, mixed + end, 0.0F);
    for (int64_t tap = 0; tap < std::ssize(down.weights); ++tap) {
      const float weight = down.weights[tap];
      const Pixel* source = row + tap * image.strides[0];
      for (int64_t x = begin; x < end; ++x) mixed[x] += weight * static_cast<float>(source[x * step]);
    }
    const auto scale = static_cast<float>(scale_[channel] / (sizeof(Pixel) == 1 ? 255 : 1)),
               shift = static_cast<float>(shift_[channel]);
    int64_t at = channel;
    for (const ResizeTaps& across : across_) {
      float sum = 0;
      const float* source = mixed + across.first;
      for (const float weight : across.weights) sum += weight * *source++;
      out[at] = sum * scale + shift;
      at += pitch;
    }
  }
}

void ImageFilter::apply(const ConstView& image, const View& out, Workspace workspace,
                        Executor& executor) const {
  auto* scratch = reinterpret_cast<float*>(aligned_part(workspace).data());
  const int64_t slots = (std::ssize(workspace) - kAlignment) / (scratch_floats() * int64_t{sizeof(float)});
  const auto make =
      image.dtype == DType::u8 ? &ImageFilter::make_row<uint8_t> : &ImageFilter::make_row<float>;
  parallel_for(executor, team_size(executor, 4 * out.shape.product(), slots), std::ssize(down_),
               [&](int64_t begin, int64_t end, int task) {
                 for (int64_t y = begin; y < end; ++y) {
                   (this->*make)(image, down_[y], scratch + task * scratch_floats(),
                                 static_cast<float*>(out.data) + y * std::ssize(across_) * out.strides[0],
                                 out.strides[0]);
                 }
               });
}

}  // namespace kernlet
