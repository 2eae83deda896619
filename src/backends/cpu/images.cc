#include "backends/cpu/images.h"

#include <cmath>

#include "core/arena.h"
#include "core/parallel.h"

namespace kernlet {

// A triangle as wide as the step between outputs, or at least between inputs, cut off at the image's edges.
std::vector<ImageFilter::Taps> ImageFilter::taps_along(int64_t given, int64_t resized, int64_t first,
                                                       int64_t kept) {
  const double step = static_cast<double>(given) / static_cast<double>(resized), reach = std::max(step, 1.0);
  std::vector<Taps> all;
  for (int64_t output = first; output < first + kept; ++output) {
    const double centre = (static_cast<double>(output) + 0.5) * step - 0.5;
    const auto weight = [&](int64_t input) {
      return 1 - std::abs(static_cast<double>(input) - centre) / reach;
    };
    const int64_t begin = larger(0, static_cast<int64_t>(std::floor(centre - reach)) + 1),
                  end = smaller(given, static_cast<int64_t>(std::ceil(centre + reach)));
    double total = 0;
    for (int64_t input = begin; input < end; ++input) total += weight(input);
    Taps& taps = all.emplace_back(Taps{begin, {}});
    for (int64_t input = begin; input < end; ++input)
      taps.weights.push_back(static_cast<float>(weight(input) / total));
  }
  return all;
}

ImageFilter::ImageFilter(const ImageRecipe& recipe)
    : down_(taps_along(recipe.given.height, recipe.resized.height, recipe.top, recipe.cropped.height)),
      across_(taps_along(recipe.given.width, recipe.resized.width, recipe.left, recipe.cropped.width)),
      scale_(recipe.scale),
      shift_(recipe.shift) {}

int64_t ImageFilter::scratch_floats() const {
  return round_up(across_.back().first + std::ssize(across_.back().weights), kLanes);
}

int64_t ImageFilter::workspace_bytes(int threads) const {
  return threads * scratch_floats() * int64_t{sizeof(float)} + kAlignment;
}

template <class Pixel>
void ImageFilter::make_row(const ConstView& image, const Taps& down, float* mixed, float* out,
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
    for (const Taps& across : across_) {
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
