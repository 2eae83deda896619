#include "core/exact_math.h"

#include <bit>
#include <cstdint>
#include <numbers>

namespace kernlet::exact {
namespace {

int64_t nearest_integer(double value) { return static_cast<int64_t>(value + (value < 0 ? -0.5 : 0.5)); }

double log(double value) {
  const auto bits = std::bit_cast<uint64_t>(value);
  const int exponent = static_cast<int>(bits >> 52) - 1023;
  const auto mantissa = std::bit_cast<double>((bits & ((uint64_t{1} << 52) - 1)) | uint64_t{1023} << 52);
  // log(m) = 2 atanh(s), with s at most 1/3.
  const double s = (mantissa - 1) / (mantissa + 1);
  double series = 0;
  for (int power = 35; power >= 1; power -= 2) series = series * s * s + 1.0 / power;
  return exponent * std::numbers::ln2 + 2 * s * series;
}

}  // namespace

double exp(double value) {
  const int64_t exponent = nearest_integer(value * std::numbers::log2e);
  const double rest = value - static_cast<double>(exponent) * std::numbers::ln2;
  double series = 1;
  for (int power = 14; power >= 1; --power) series = 1 + series * rest / power;
  return series * std::bit_cast<double>(static_cast<uint64_t>(exponent + 1023) << 52);
}

double pow(double base, double exponent) { return exp(exponent * log(base)); }

SinCos sin_cos(double angle) {
  // Pi/2 in three parts. The first two have 21 bits, so their products with `quarters` are exact.
  constexpr double kParts[] = {0x1.921fbp+0, 0x1.5110bp-22, 0x1.18469898cc517p-44};
  const int64_t quarters = nearest_integer(angle * (2 / std::numbers::pi));
  double rest = angle;
  for (const double part : kParts) rest -= static_cast<double>(quarters) * part;

  double sin = 1, cos = 1;
#pragma GCC unroll 8
  for (int power = 16; power >= 2; power -= 2) {
    sin = 1 - sin * (rest * rest * (1.0 / (power * (power + 1))));
    cos = 1 - cos * (rest * rest * (1.0 / (power * (power - 1))));
  }
  sin *= rest;
  switch (quarters & 3) {
    case 0: return {sin, cos};
    case 1: return {cos, -sin};
    case 2: return {-sin, -cos};
    default: return {-cos, sin};
  }
}

}  // namespace kernlet::exact
