#pragma once

#include <cmath>
#include <numbers>

#include "kernlet/elementwise.h"

namespace kernlet::reference {

// In double, or in long double to judge the last bits of f64. Booleans are 0 and 1.
template <class T>
T elementwise(Function function, T x, T y = 0, T z = 0) {
  const T root_two = std::numbers::sqrt2_v<T>, pi = std::numbers::pi_v<T>;
  switch (function) {
    case Function::exp: return std::exp(x);
    case Function::log: return std::log(x);
    case Function::tanh: return std::tanh(x);
    case Function::erf: return std::erf(x);
    case Function::sigmoid: return 1 / (1 + std::exp(-x));
    case Function::silu: return x / (1 + std::exp(-x));
    case Function::softplus: return std::fmax(x, T{0}) + std::log1p(std::exp(-std::abs(x)));
    case Function::mish: return x * std::tanh(elementwise(Function::softplus, x));
    case Function::gelu: return x * std::erfc(-x / root_two) / 2;
    // (1 + tanh(u)) / 2, in a form that does not cancel.
    case Function::gelu_tanh:
      return x / (1 + std::exp(-2 * std::sqrt(2 / pi) * (x + T{44715} / 1000000 * x * x * x)));
    case Function::relu: return x < 0 ? 0 : x;
    case Function::abs: return std::abs(x);
    case Function::neg: return -x;
    case Function::sqrt: return std::sqrt(x);
    case Function::reciprocal: return 1 / x;
    case Function::sin: return std::sin(x);
    case Function::cos: return std::cos(x);
    case Function::floor: return std::floor(x);
    case Function::ceil: return std::ceil(x);
    case Function::round: return std::nearbyint(x);
    case Function::leaky_relu: return x > 0 ? x : x * y;
    case Function::bias_gelu: return elementwise(Function::gelu, x + y);
    case Function::add: return x + y;
    case Function::subtract: return x - y;
    case Function::multiply: return x * y;
    case Function::divide: return x / y;
    case Function::power: return std::pow(x, y);
    case Function::minimum: return std::isnan(y) || y < x ? y : x;
    case Function::maximum: return std::isnan(y) || y > x ? y : x;
    case Function::equal: return x == y;
    case Function::not_equal: return x != y;
    case Function::less: return x < y;
    case Function::less_equal: return x <= y;
    case Function::greater: return x > y;
    case Function::greater_equal: return x >= y;
    case Function::where: return x != 0 ? y : z;
    case Function::clip: return elementwise(Function::minimum, elementwise(Function::maximum, x, y), z);
    case Function::multiply_add: return x * y + z;
  }
  return NAN;
}

}  // namespace kernlet::reference
