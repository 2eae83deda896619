#pragma once

// What the policy heads do with the host's floats.

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "core/exact_math.h"
#include "core/require.h"

namespace kernlet {

inline void require_size(const char* operation, const char* name, std::span<const float> values,
                         int64_t size) {
  require(std::ssize(values) == size, operation, ": ", name, " has ", values.size(), " values; expected ",
          size);
}

inline bool all_finite(std::span<const float> values) {
  return std::all_of(values.begin(), values.end(), [](float value) { return std::isfinite(value); });
}

inline void require_finite(const char* operation, const char* name, std::span<const float> values,
                           int64_t size) {
  require_size(operation, name, values, size);
  require(all_finite(values), operation, ": ", name, " holds a value that is not finite");
}

inline void require_finite_result(const char* operation, std::span<const float> values) {
  require(all_finite(values), operation,
          ": the result is not finite; an input is far out of range, or a weight is not finite");
}

// The sines, then the cosines, of time * 10000^(-j / divisor). Angles are rounded as PyTorch rounds them.
class Sinusoid {
 public:
  Sinusoid(int64_t half, int64_t divisor) {
    for (int64_t j = 0; j < half; ++j)
      frequencies_.push_back(
          static_cast<float>(exact::pow(1e4, -static_cast<double>(j) / static_cast<double>(divisor))));
  }

  void fill(float time, float* row) const {
    for (size_t j = 0; j < frequencies_.size(); ++j) {
      const auto [sin, cos] = exact::sin_cos(time * frequencies_[j]);
      row[j] = static_cast<float>(sin);
      row[frequencies_.size() + j] = static_cast<float>(cos);
    }
  }

 private:
  std::vector<float> frequencies_;
};

}  // namespace kernlet
