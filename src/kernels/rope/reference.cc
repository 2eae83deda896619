#include "kernels/rope/reference.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace kernlet::reference {

Numbers rope_frequencies(int64_t dim, double theta, const RopeScaling& scaling) {
  Numbers frequencies;
  for (int64_t i = 0; i < dim; i += 2) {
    const double plain = std::pow(theta, -static_cast<double>(i) / static_cast<double>(dim));
    double unscaled_share = scaling.kind == RopeScaling::Kind::none ? 1 : 0;
    if (scaling.kind == RopeScaling::Kind::llama3) {
      const double wavelength = 2 * std::numbers::pi / plain;
      unscaled_share = std::clamp((scaling.original_context / wavelength - scaling.low_freq_factor) /
                                      (scaling.high_freq_factor - scaling.low_freq_factor),
                                  0.0, 1.0);
    }
    frequencies.push_back(plain * (unscaled_share + (1 - unscaled_share) / scaling.factor));
  }
  return frequencies;
}

Numbers rope(const Numbers& x, int64_t heads, int64_t position, const Numbers& frequencies,
             RopePairing pairing) {
  const int64_t pairs = std::ssize(frequencies);
  Numbers out(x.size());
  for (int64_t row = 0; row < std::ssize(x) / (2 * pairs); ++row) {
    const int64_t token = row / heads;
    for (int64_t pair = 0; pair < pairs; ++pair) {
      const double angle = static_cast<double>(position + token) * frequencies[pair];
      const int64_t a = row * 2 * pairs + (pairing == RopePairing::halves ? pair : 2 * pair);
      const int64_t b = pairing == RopePairing::halves ? a + pairs : a + 1;
      out[a] = x[a] * std::cos(angle) - x[b] * std::sin(angle);
      out[b] = x[a] * std::sin(angle) + x[b] * std::cos(angle);
    }
  }
  return out;
}

}  // namespace kernlet::reference
