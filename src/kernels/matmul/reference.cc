#include "kernels/matmul/reference.h"

namespace kernlet::reference {

Numbers gemm(const Numbers& a, const Numbers& b, const Numbers& c, int64_t m, int64_t n, double alpha,
             double beta) {
  const int64_t k = std::ssize(a) / m;
  Numbers out(m * n);
  for (int64_t row = 0; row < m; ++row) {
    for (int64_t i = 0; i < k; ++i) {
      for (int64_t column = 0; column < n; ++column)
        out[row * n + column] += a[row * k + i] * b[i * n + column];
    }
  }
  for (size_t i = 0; i < out.size(); ++i)
    out[i] = alpha * out[i] + (c.empty() || beta == 0 ? 0 : beta * c[i]);
  return out;
}

Numbers matmul_integer(const Numbers& a, const Numbers& b, const Numbers& a_zero, const Numbers& b_zero) {
  const int64_t m = std::ssize(a_zero), n = std::ssize(b_zero), k = std::ssize(a) / m;
  Numbers out;
  for (int64_t row = 0; row < m; ++row) {
    for (int64_t column = 0; column < n; ++column) {
      int64_t sum = 0;
      for (int64_t i = 0; i < k; ++i) {
        sum += static_cast<int64_t>(a[row * k + i] - a_zero[row]) *
               static_cast<int64_t>(b[i * n + column] - b_zero[column]);
      }
      out.push_back(static_cast<int32_t>(sum));
    }
  }
  return out;
}

Numbers scale_sums(Numbers sums, const Numbers& scales, const Numbers& biases) {
  for (size_t i = 0; i < sums.size(); ++i)
    sums[i] = static_cast<float>(sums[i]) * static_cast<float>(scales[i]) + static_cast<float>(biases[i]);
  return sums;
}

}  // namespace kernlet::reference
