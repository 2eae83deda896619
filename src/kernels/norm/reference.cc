#include "kernels/norm/reference.h"

#include <cmath>

namespace kernlet::reference {

Numbers rms_norm(const Numbers& x, size_t length, const Numbers& weight, double eps) {
  Numbers out(x.size());
  for (size_t row = 0; row < x.size(); row += length) {
    double mean_square = 0;
    for (size_t i = row; i < row + length; ++i) mean_square += x[i] * x[i] / static_cast<double>(length);
    for (size_t i = row; i < row + length; ++i)
      out[i] = x[i] / std::sqrt(mean_square + eps) * (weight.empty() ? 1 : weight[i]);
  }
  return out;
}

Numbers layer_norm(const Numbers& x, size_t length, const Numbers& weight, const Numbers& bias, double eps) {
  Numbers centred(x.size());
  for (size_t row = 0; row < x.size(); row += length) {
    double mean = 0;
    for (size_t i = row; i < row + length; ++i) mean += x[i] / static_cast<double>(length);
    for (size_t i = row; i < row + length; ++i) centred[i] = x[i] - mean;
  }
  Numbers out = rms_norm(centred, length, weight, eps);
  for (size_t i = 0; i < bias.size(); ++i) out[i] += bias[i];
  return out;
}

Numbers batch_norm(const Numbers& x, const Numbers& mean, const Numbers& variance, const Numbers& weight,
                   const Numbers& bias, double eps) {
  Numbers out(x.size());
  for (size_t i = 0; i < x.size(); ++i)
    out[i] = (x[i] - mean[i]) / std::sqrt(variance[i] + eps) * weight[i] + bias[i];
  return out;
}

}  // namespace kernlet::reference
