#include "kernels/linear/reference.h"

#include <algorithm>
#include <cmath>

#include "kernels/quant/format.h"
#include "kernels/quant/reference.h"

namespace kernlet::reference {

Numbers round_to_int8(const Numbers& x, size_t block) {
  Numbers rounded;
  for (size_t first = 0; first < x.size(); first += block) {
    float largest = 0;
    for (size_t i = first; i < first + block; ++i)
      largest = std::max(largest, std::abs(static_cast<float>(x[i])));
    const float scale = largest / 127, inverse = scale == 0 ? 0 : 1 / scale;
    for (size_t i = first; i < first + block; ++i) {
      rounded.push_back(double{scale} * std::nearbyint(static_cast<float>(x[i]) * inverse));
    }
  }
  return rounded;
}

Numbers linear(const Numbers& x, std::span<const std::byte> weights, Format format, const Numbers& bias,
               size_t columns) {
  return product(is_float(format) ? x : round_to_int8(x, info(format).block_values),
                 dequantize(weights, format), bias, columns);
}

}  // namespace kernlet::reference
