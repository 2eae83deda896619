#pragma once

#include <cmath>
#include <numbers>

namespace kernlet::reference {

inline double cast(double x) { return x; }
inline double exp(double x) { return std::exp(x); }
inline double log(double x) { return std::log(x); }
inline double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
inline double silu(double x) { return x * sigmoid(x); }
inline double gelu(double x) { return x * std::erfc(-x / std::numbers::sqrt2) / 2; }

inline double gelu_tanh(double x) {
  return x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))) / 2;
}

}  // namespace kernlet::reference
