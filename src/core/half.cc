#include "kernlet/half.h"

#include <bit>

namespace kernlet {
namespace {

constexpr uint32_t kInfinity = 0x7f800000;
constexpr uint32_t kRebias = (127 - 15) << 23;

uint32_t shift_right_to_even(uint32_t value, int bits) {
  const uint32_t just_under_half = (1U << (bits - 1)) - 1;
  return (value + just_under_half + ((value >> bits) & 1)) >> bits;
}

}  // namespace

float to_float(Float16 value) {
  const uint32_t sign = (value.bits & 0x8000U) << 16;
  const uint32_t magnitude = value.bits & 0x7fffU;
  if (magnitude >= 0x7c00) return std::bit_cast<float>(sign | kInfinity | magnitude << 13);
  if (magnitude >= 0x0400) return std::bit_cast<float>(sign | ((magnitude << 13) + kRebias));
  return std::bit_cast<float>(sign | std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F));
}

float to_float(BFloat16 value) { return std::bit_cast<float>(uint32_t{value.bits} << 16); }

Float16 to_float16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t magnitude = bits & 0x7fffffff;
  const int exponent = static_cast<int>(magnitude >> 23) - 127;
  uint32_t result = 0;
  if (magnitude > kInfinity) {
    result = 0x7e00 | ((magnitude >> 13) & 0x3ff);
  } else if (exponent > 15) {
    result = 0x7c00;
  } else if (exponent >= -14) {
    result = shift_right_to_even(magnitude - kRebias, 13);
  } else if (exponent >= -25) {
    result = shift_right_to_even((magnitude & 0x7fffff) | 0x800000, -exponent - 1);
  }
  return {static_cast<uint16_t>(((bits >> 16) & 0x8000) | result)};
}

BFloat16 to_bfloat16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const bool is_nan = (bits & 0x7fffffff) > kInfinity;
  return {static_cast<uint16_t>(is_nan ? (bits >> 16) | 0x40 : shift_right_to_even(bits, 16))};
}

}  // namespace kernlet
