#include "kernels/conv/reference.h"

#include <algorithm>
#include <cmath>

namespace kernlet::reference {
namespace {

// Calls body(a, b, c, d) for each index of a shape.
template <class Body>
void for_each_index(const Dims& shape, Body body) {
  for (int64_t a = 0; a < shape[0]; ++a) {
    for (int64_t b = 0; b < shape[1]; ++b) {
      for (int64_t c = 0; c < shape[2]; ++c) {
        for (int64_t d = 0; d < shape[3]; ++d) body(a, b, c, d);
      }
    }
  }
}

int64_t reached(const WindowAxis& axis, int64_t place, int64_t tap) {
  return place * axis.stride - axis.pad_before + tap * axis.dilation;
}

bool is_inside(const Dims& shape, int64_t row, int64_t column) {
  return row >= 0 && row < shape[2] && column >= 0 && column < shape[3];
}

}  // namespace

Tensor as_packed(Tensor weight, const ConvWeightsOptions& options) {
  const int64_t in_group = weight.shape[0] / options.groups;
  const auto output_of = [&](int64_t a, int64_t b) {
    return options.transposed ? a / in_group * weight.shape[1] + b : a;
  };
  std::vector<float> largest(weight.shape[0] * weight.shape[1]);
  for_each_index(weight.shape, [&](int64_t a, int64_t b, int64_t c, int64_t d) {
    largest[output_of(a, b)] =
        std::max(largest[output_of(a, b)], std::abs(static_cast<float>(weight.at(a, b, c, d))));
  });
  for_each_index(weight.shape, [&](int64_t a, int64_t b, int64_t c, int64_t d) {
    double& value = weight.at(a, b, c, d);
    const float scale = largest[output_of(a, b)] / 127;
    if (options.format == DType::bf16) value = to_float(to_bfloat16(static_cast<float>(value)));
    if (options.format == DType::i8 && scale > 0)
      value = std::nearbyint(static_cast<float>(value) / scale) * double{scale};
  });
  return weight;
}

Numbers conv(Tensor x, Tensor weight, const Numbers& bias, const ConvWeightsOptions& options,
             const std::array<WindowAxis, 2>& axes, const Dims& out_shape) {
  Tensor out{out_shape, Numbers(out_shape.product())};
  if (!bias.empty())
    for_each_index(out_shape, [&](int64_t image, int64_t channel, int64_t row, int64_t column) {
      out.at(image, channel, row, column) = bias[channel];
    });
  // A window of the one array meets a single place of the other. Transposing swaps their roles.
  const Dims &single = options.transposed ? x.shape : out_shape,
             &windowed = options.transposed ? out_shape : x.shape;
  for_each_index(single, [&](int64_t image, int64_t channel, int64_t row, int64_t column) {
    const int64_t first = channel / (single[1] / options.groups) * weight.shape[1];
    for_each_index({1, weight.shape[1], weight.shape[2], weight.shape[3]},
                   [&](int64_t, int64_t other, int64_t down, int64_t across) {
                     const int64_t r = reached(axes[0], row, down), c = reached(axes[1], column, across);
                     if (!is_inside(windowed, r, c)) return;
                     const double factor = weight.at(channel, other, down, across);
                     if (options.transposed) {
                       out.at(image, first + other, r, c) += factor * x.at(image, channel, row, column);
                     } else {
                       out.at(image, channel, row, column) += factor * x.at(image, first + other, r, c);
                     }
                   });
  });
  return out.numbers;
}

Numbers pool(bool averages, Tensor x, const PoolOptions& options, const Dims& out_shape) {
  Numbers out;
  for_each_index(out_shape, [&](int64_t image, int64_t channel, int64_t row, int64_t column) {
    double highest = -HUGE_VAL, sum = 0, count = 0;
    for_each_index({1, 1, options.kernel_size[0], options.kernel_size[1]}, [&](int64_t, int64_t, int64_t down,
                                                                               int64_t across) {
      const int64_t r = reached(options.axes[0], row, down), c = reached(options.axes[1], column, across);
      const bool within_padding =
          r < x.shape[2] + options.axes[0].pad_after && c < x.shape[3] + options.axes[1].pad_after;
      count += options.count_include_pad ? within_padding : is_inside(x.shape, r, c);
      if (!is_inside(x.shape, r, c)) return;
      highest = std::max(highest, x.at(image, channel, r, c));
      sum += x.at(image, channel, r, c);
    });
    out.push_back(averages ? sum / count : highest);
  });
  return out;
}

Numbers causal_conv1d(const Numbers& x, const Numbers& weight, const Numbers& bias, int64_t width,
                      bool silu) {
  const int64_t channels = std::ssize(weight) / width;
  Numbers out;
  for (int64_t i = 0; i < std::ssize(x) - (width - 1) * channels; ++i) {
    double sum = bias.empty() ? 0 : bias[i % channels];
    for (int64_t tap = 0; tap < width; ++tap)
      sum += weight[i % channels * width + tap] * x[i + tap * channels];
    out.push_back(silu ? sum / (1 + std::exp(-sum)) : sum);
  }
  return out;
}

}  // namespace kernlet::reference
