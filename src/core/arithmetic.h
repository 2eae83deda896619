#pragma once

#include <cstdint>

namespace kernlet {

// Always inlined, so that code built for one instruction set leaves no copy for another to link to.
[[gnu::always_inline]] constexpr int64_t ceil_div(int64_t value, int64_t divisor) {
  return (value + divisor - 1) / divisor;
}

[[gnu::always_inline]] constexpr int64_t round_up(int64_t value, int64_t multiple) {
  return ceil_div(value, multiple) * multiple;
}

[[gnu::always_inline]] constexpr int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }
[[gnu::always_inline]] constexpr int64_t larger(int64_t a, int64_t b) { return a > b ? a : b; }

inline constexpr int64_t kCacheLine = 64;

// The width of a vector in every kernel, whatever the width of the registers.
inline constexpr int kLanes = 16;

}  // namespace kernlet
