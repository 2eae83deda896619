#pragma once

// Vectors of 16 lanes on every target, made of as many registers as that takes. Kernels are written
// against these alone, which is what gives them the same bits on every instruction set.

#include "core/arithmetic.h"
#include "simd/native.h"

namespace kernlet::KERNLET_TARGET {

using native::load_as;
using native::store_as;

inline constexpr int kParts = kLanes / native::kWidth;
// How many 16-lane vectors the register file holds: what tile sizes are chosen from.
inline constexpr int kVectorRegisters = native::kRegisters / kParts;

struct F32 {
  native::Floats part[kParts];
};

// Also 64 bytes, four to a lane. Arithmetic wraps.
struct I32 {
  native::Ints part[kParts];
};

// Returns a vector whose part p is the expression.
#define KERNLET_BY_PARTS(Vector, ...)                              \
  Vector result;                                                   \
  KERNLET_UNROLL                                                   \
  for (int p = 0; p < kParts; ++p) result.part[p] = (__VA_ARGS__); \
  return result

KERNLET_INLINE F32 splat(float value) { KERNLET_BY_PARTS(F32, native::splat(value)); }
KERNLET_INLINE I32 splat(int32_t value) { KERNLET_BY_PARTS(I32, native::splat(value)); }

KERNLET_INLINE F32 operator+(F32 a, F32 b) { KERNLET_BY_PARTS(F32, a.part[p] + b.part[p]); }
KERNLET_INLINE F32 operator-(F32 a, F32 b) { KERNLET_BY_PARTS(F32, a.part[p] - b.part[p]); }
KERNLET_INLINE F32 operator*(F32 a, F32 b) { KERNLET_BY_PARTS(F32, a.part[p] * b.part[p]); }
KERNLET_INLINE F32 operator/(F32 a, F32 b) { KERNLET_BY_PARTS(F32, a.part[p] / b.part[p]); }
KERNLET_INLINE F32 operator-(F32 a) { KERNLET_BY_PARTS(F32, -a.part[p]); }
KERNLET_INLINE F32 operator+(F32 a, float b) { return a + splat(b); }
KERNLET_INLINE F32 operator*(F32 a, float b) { return a * splat(b); }
KERNLET_INLINE F32 fma(F32 a, F32 b, F32 c) {
  KERNLET_BY_PARTS(F32, native::fma(a.part[p], b.part[p], c.part[p]));
}
// Both give b where either is NaN.
KERNLET_INLINE F32 min(F32 a, F32 b) { KERNLET_BY_PARTS(F32, native::min(a.part[p], b.part[p])); }
KERNLET_INLINE F32 max(F32 a, F32 b) { KERNLET_BY_PARTS(F32, native::max(a.part[p], b.part[p])); }

KERNLET_INLINE I32 operator+(I32 a, I32 b) {
  KERNLET_BY_PARTS(I32, native::Ints(native::Words(a.part[p]) + native::Words(b.part[p])));
}
KERNLET_INLINE I32 operator-(I32 a, I32 b) {
  KERNLET_BY_PARTS(I32, native::Ints(native::Words(a.part[p]) - native::Words(b.part[p])));
}
KERNLET_INLINE I32 operator*(I32 a, I32 b) {
  KERNLET_BY_PARTS(I32, native::Ints(native::Words(a.part[p]) * native::Words(b.part[p])));
}
KERNLET_INLINE I32 operator&(I32 a, I32 b) { KERNLET_BY_PARTS(I32, a.part[p] & b.part[p]); }
KERNLET_INLINE I32 operator|(I32 a, I32 b) { KERNLET_BY_PARTS(I32, a.part[p] | b.part[p]); }
KERNLET_INLINE I32 operator+(I32 a, int32_t b) { return a + splat(b); }
KERNLET_INLINE I32 operator-(I32 a, int32_t b) { return a - splat(b); }
KERNLET_INLINE I32 operator&(I32 a, int32_t b) { return a & splat(b); }
KERNLET_INLINE I32 operator<<(I32 a, int bits) {
  KERNLET_BY_PARTS(I32, native::Ints(native::Words(a.part[p]) << bits));
}
// Shifts zeros in; shift_right_signed keeps the sign.
KERNLET_INLINE I32 operator>>(I32 a, int bits) {
  KERNLET_BY_PARTS(I32, native::Ints(native::Words(a.part[p]) >> bits));
}
KERNLET_INLINE I32 operator>>(I32 a, I32 bits) {
  KERNLET_BY_PARTS(I32, native::Ints(native::Words(a.part[p]) >> native::Words(bits.part[p])));
}
KERNLET_INLINE I32 shift_right_signed(I32 a, int bits) { KERNLET_BY_PARTS(I32, a.part[p] >> bits); }
KERNLET_INLINE I32 max(I32 a, I32 b) { KERNLET_BY_PARTS(I32, a.part[p] > b.part[p] ? a.part[p] : b.part[p]); }
KERNLET_INLINE I32 min(I32 a, I32 b) { KERNLET_BY_PARTS(I32, a.part[p] < b.part[p] ? a.part[p] : b.part[p]); }

// In each lane, a < b ? then : otherwise.
template <class Compared, class Vector>
KERNLET_INLINE Vector if_less(Compared a, Compared b, Vector then, Vector otherwise) {
  KERNLET_BY_PARTS(Vector, a.part[p] < b.part[p] ? then.part[p] : otherwise.part[p]);
}

KERNLET_INLINE I32 bits_of(F32 a) { KERNLET_BY_PARTS(I32, native::Ints(a.part[p])); }
KERNLET_INLINE F32 from_bits(I32 a) { KERNLET_BY_PARTS(F32, native::Floats(a.part[p])); }
KERNLET_INLINE F32 to_f32(I32 a) {
  KERNLET_BY_PARTS(F32, __builtin_convertvector(a.part[p], native::Floats));
}
// Both are for magnitudes under 2^22. Rounding takes ties to even.
KERNLET_INLINE I32 round_to_int(F32 a) { KERNLET_BY_PARTS(I32, native::round_to_int(a.part[p])); }
KERNLET_INLINE I32 truncate_to_int(F32 a) {
  KERNLET_BY_PARTS(I32, __builtin_convertvector(a.part[p], native::Ints));
}

inline constexpr int32_t kMagnitudeMask = 0x7fffffff;
inline constexpr int32_t kInfinityBits = 0x7f800000;
inline constexpr float kInfinity = __builtin_huge_valf();
inline constexpr float kNaN = __builtin_nanf("");

// As integers these order like magnitudes, with NaN above infinity.
KERNLET_INLINE I32 magnitude_bits(F32 a) { return bits_of(a) & kMagnitudeMask; }
KERNLET_INLINE F32 abs(F32 a) { return from_bits(magnitude_bits(a)); }

// Lane i trades places with lane i ^ 1.
KERNLET_INLINE F32 swap_neighbours(F32 a) {
  KERNLET_BY_PARTS(F32, native::Floats(native::swap_lanes<1>(native::Ints(a.part[p]))));
}

// Combines lane i with lane i + 8, then + 4, + 2 and + 1: the same tree at every register width.
template <class Vector, class Combine>
KERNLET_INLINE auto reduce(Vector a, Combine combine) {
  if constexpr (kParts >= 4) {
    KERNLET_UNROLL
    for (int p = 0; p < 2; ++p) a.part[p] = combine(a.part[p], a.part[p + 2]);
  }
  auto lanes = a.part[0];
  using Part = decltype(lanes);
  if constexpr (kParts >= 2) lanes = combine(lanes, a.part[1]);
  if constexpr (native::kWidth > 8) lanes = combine(lanes, Part(native::swap_lanes<8>(native::Ints(lanes))));
  if constexpr (native::kWidth > 4) lanes = combine(lanes, Part(native::swap_lanes<4>(native::Ints(lanes))));
  lanes = combine(lanes, Part(native::swap_lanes<2>(native::Ints(lanes))));
  lanes = combine(lanes, Part(native::swap_lanes<1>(native::Ints(lanes))));
  return lanes[0];
}

KERNLET_INLINE float reduce_sum(F32 v) {
  return reduce(v, [](native::Floats a, native::Floats b) KERNLET_LAMBDA_INLINE { return a + b; });
}
KERNLET_INLINE int32_t reduce_sum(I32 v) {
  return reduce(v, [](native::Ints a, native::Ints b)
                       KERNLET_LAMBDA_INLINE { return native::Ints(native::Words(a) + native::Words(b)); });
}
KERNLET_INLINE float reduce_max(F32 v) {
  return reduce(v,
                [](native::Floats a, native::Floats b) KERNLET_LAMBDA_INLINE { return native::max(a, b); });
}
KERNLET_INLINE int32_t reduce_max(I32 v) {
  return reduce(v, [](native::Ints a, native::Ints b) KERNLET_LAMBDA_INLINE { return a > b ? a : b; });
}

}  // namespace kernlet::KERNLET_TARGET
