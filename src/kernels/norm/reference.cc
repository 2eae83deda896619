#include "kernels/norm/reference.h"

#include <algorithm>
#include <cmath>

namespace kernlet::reference {

Numbers rms_norm(const Numbers& x, const Numbers& weight, double eps) {
  const size_t length = weight.size();
  Numbers out;
  for (size_t row = 0; row < x.size(); row += length) {
    double mean_square = 0;
    for (size_t i = 0; i < length; ++i) mean_square += x[row + i] * x[row + i] / static_cast<double>(length);
    for (size_t i = 0; i < length; ++i) out.push_back(x[row + i] / std::sqrt(mean_square + eps) * weight[i]);
  }
  return out;
}

Numbers layer_norm(const Numbers& x, const Numbers& weight, const Numbers& bias, double eps) {
  const size_t length = weight.size();
  Numbers centred;
  for (size_t row = 0; row < x.size(); row += length) {
    double mean = 0;
    for (size_t i = 0; i < length; ++i) mean += x[row + i] / static_cast<double>(length);
    for (size_t i = 0; i < length; ++i) centred.push_back(x[row + i] - mean);
  }
  Numbers out = rms_norm(centred, weight, eps);
  for (size_t i = 0; i < out.size() && !bias.empty(); ++i) out[i] += bias[i % length];
  return out;
}

Numbers softmax(const Numbers& x, size_t length) {
  Numbers out;
  for (size_t row = 0; row < x.size(); row += length) {
    double highest = x[row], sum = 0;
    for (size_t i = 0; i < length; ++i) highest = std::max(highest, x[row + i]);
    for (size_t i = 0; i < length; ++i) sum += std::exp(x[row + i] - highest);
    for (size_t i = 0; i < length; ++i) out.push_back(std::exp(x[row + i] - highest) / sum);
  }
  return out;
}

}  // namespace kernlet::reference
