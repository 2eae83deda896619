#include "kernels/reduce/reference.h"

#include <algorithm>
#include <cmath>

namespace kernlet::reference {
namespace {

// One number for each row.
template <class Reduce>
Numbers for_rows(const Numbers& x, size_t length, size_t inner, Reduce reduce) {
  Numbers out, row(length);
  for (size_t start = 0; start < x.size(); start += length * inner) {
    for (size_t lane = 0; lane < inner; ++lane) {
      for (size_t i = 0; i < length; ++i) row[i] = x[start + i * inner + lane];
      out.push_back(static_cast<double>(reduce(row)));
    }
  }
  return out;
}

// Each element, less its row's number.
Numbers minus(Numbers x, const Numbers& of_rows, size_t length, size_t inner) {
  for (size_t i = 0; i < x.size(); ++i) x[i] -= of_rows[i / (length * inner) * inner + i % inner];
  return x;
}

Numbers each(Numbers x, double (*function)(double)) {
  std::ranges::transform(x, x.begin(), function);
  return x;
}

// Adds back what each addition rounded off, so that it can judge f64. Apple Silicon has no wider type.
double compensated_sum(const Numbers& row) {
  double sum = 0, lost = 0;
  for (const double value : row) {
    const double next = sum + value;
    lost += std::abs(sum) >= std::abs(value) ? sum - next + value : value - next + sum;
    sum = next;
  }
  return std::isfinite(sum) ? sum + lost : sum;
}

}  // namespace

Numbers log_softmax(const Numbers& x, size_t length, size_t inner) {
  const Numbers shifted = minus(x, max(x, length, inner), length, inner);
  return minus(shifted, each(sum(each(shifted, std::exp), length, inner), std::log), length, inner);
}

Numbers softmax(const Numbers& x, size_t length, size_t inner) {
  return each(log_softmax(x, length, inner), std::exp);
}

Numbers sum(const Numbers& x, size_t length, size_t inner) {
  return for_rows(x, length, inner, compensated_sum);
}

Numbers mean(const Numbers& x, size_t length, size_t inner) {
  Numbers out = sum(x, length, inner);
  for (double& total : out) total /= static_cast<double>(length);
  return out;
}

Numbers max(const Numbers& x, size_t length, size_t inner) {
  return for_rows(x, length, inner, [](const Numbers& row) { return *std::ranges::max_element(row); });
}

Numbers min(const Numbers& x, size_t length, size_t inner) {
  return for_rows(x, length, inner, [](const Numbers& row) { return *std::ranges::min_element(row); });
}

Numbers argmax(const Numbers& x, size_t length, size_t inner) {
  return for_rows(x, length, inner,
                  [](const Numbers& row) { return std::ranges::max_element(row) - row.begin(); });
}

}  // namespace kernlet::reference
