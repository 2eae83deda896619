#pragma once

// Vectors of 16 lanes on every target, made of as many registers as that takes. Code written
// against these has the same bits on every instruction set.

#include "core/arithmetic.h"
#include "simd/native.h"

namespace kernlet::KERNLET_TARGET {

using native::load_as;
using native::store_as;

inline constexpr int kParts = kLanes / native::kWidth;
// How many 16-lane vectors the register file holds: what tile sizes are chosen from.
inline constexpr int kVectorRegisters = native::kRegisters / kParts;

template <class Part>
struct Vector {
  Part part[kParts];
};

using F32 = Vector<native::Floats>;
// As many bytes, so 8 lanes.
using F64 = Vector<native::Doubles>;
// Also 64 bytes, four to a lane. Arithmetic wraps.
using I32 = Vector<native::Ints>;

// Returns a vector whose part p is the expression.
#define KERNLET_BY_PARTS(Type, ...)                                \
  Type result;                                                     \
  KERNLET_UNROLL                                                   \
  for (int p = 0; p < kParts; ++p) result.part[p] = (__VA_ARGS__); \
  return result

KERNLET_INLINE F32 splat(float value) { KERNLET_BY_PARTS(F32, native::splat(value)); }
KERNLET_INLINE F64 splat(double value) { KERNLET_BY_PARTS(F64, native::splat(value)); }
KERNLET_INLINE I32 splat(int32_t value) { KERNLET_BY_PARTS(I32, native::splat(value)); }

template <class R>
KERNLET_INLINE void conceal(Vector<R>& vector) {
  KERNLET_UNROLL
  for (R& part : vector.part) native::conceal(part);
}

// A function of one register, for each of a vector's.
template <class R, class Function>
KERNLET_INLINE Vector<R> by_parts(Vector<R> a, Function function) {
  KERNLET_BY_PARTS(Vector<R>, function(a.part[p]));
}

template <class R>
KERNLET_INLINE Vector<R> operator+(Vector<R> a, Vector<R> b) {
  KERNLET_BY_PARTS(Vector<R>, a.part[p] + b.part[p]);
}
template <class R>
KERNLET_INLINE Vector<R> operator-(Vector<R> a, Vector<R> b) {
  KERNLET_BY_PARTS(Vector<R>, a.part[p] - b.part[p]);
}
template <class R>
KERNLET_INLINE Vector<R> operator*(Vector<R> a, Vector<R> b) {
  KERNLET_BY_PARTS(Vector<R>, a.part[p] * b.part[p]);
}
template <class R>
KERNLET_INLINE Vector<R> operator/(Vector<R> a, Vector<R> b) {
  KERNLET_BY_PARTS(Vector<R>, a.part[p] / b.part[p]);
}
KERNLET_INLINE F32 operator-(F32 a) { KERNLET_BY_PARTS(F32, -a.part[p]); }
KERNLET_INLINE F32 operator+(F32 a, float b) { return a + splat(b); }
KERNLET_INLINE F32 operator*(F32 a, float b) { return a * splat(b); }
template <class R>
KERNLET_INLINE Vector<R> fma(Vector<R> a, Vector<R> b, Vector<R> c) {
  KERNLET_BY_PARTS(Vector<R>, native::fma(a.part[p], b.part[p], c.part[p]));
}
// Both give b where either is NaN.
template <class R>
KERNLET_INLINE Vector<R> min(Vector<R> a, Vector<R> b) {
  KERNLET_BY_PARTS(Vector<R>, native::min(a.part[p], b.part[p]));
}
template <class R>
KERNLET_INLINE Vector<R> max(Vector<R> a, Vector<R> b) {
  KERNLET_BY_PARTS(Vector<R>, native::max(a.part[p], b.part[p]));
}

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
template <class Compared, class V>
KERNLET_INLINE V if_less(Compared a, Compared b, V then, V otherwise) {
  KERNLET_BY_PARTS(V, a.part[p] < b.part[p] ? then.part[p] : otherwise.part[p]);
}

template <class R>
KERNLET_INLINE bool any_nan(Vector<R> a) {
  native::Ints found{};
  KERNLET_UNROLL
  for (const R part : a.part) found |= native::Ints(part != part);  // NOLINT(misc-redundant-expression)
  return native::any(found);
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
template <class Part, class Combine>
KERNLET_INLINE auto reduce(Vector<Part> a, Combine combine) {
  if constexpr (kParts >= 4) {
    KERNLET_UNROLL
    for (int p = 0; p < 2; ++p) a.part[p] = combine(a.part[p], a.part[p + 2]);
  }
  auto lanes = a.part[0];
  if constexpr (kParts >= 2) lanes = combine(lanes, a.part[1]);
  if constexpr (native::kWidth > 8) lanes = combine(lanes, Part(native::swap_lanes<8>(native::Ints(lanes))));
  if constexpr (native::kWidth > 4) lanes = combine(lanes, Part(native::swap_lanes<4>(native::Ints(lanes))));
  lanes = combine(lanes, Part(native::swap_lanes<2>(native::Ints(lanes))));
  if constexpr (sizeof lanes[0] == 4)
    lanes = combine(lanes, Part(native::swap_lanes<1>(native::Ints(lanes))));
  return lanes[0];
}

template <class R>
KERNLET_INLINE auto reduce_sum(Vector<R> v) {
  return reduce(v, [](R a, R b) KERNLET_LAMBDA_INLINE { return a + b; });
}
KERNLET_INLINE int32_t reduce_sum(I32 v) {
  return reduce(v, [](native::Ints a, native::Ints b)
                       KERNLET_LAMBDA_INLINE { return native::Ints(native::Words(a) + native::Words(b)); });
}
template <class R>
KERNLET_INLINE auto reduce_max(Vector<R> v) {
  return reduce(v, [](R a, R b) KERNLET_LAMBDA_INLINE { return native::max(a, b); });
}
KERNLET_INLINE int32_t reduce_max(I32 v) {
  return reduce(v, [](native::Ints a, native::Ints b) KERNLET_LAMBDA_INLINE { return a > b ? a : b; });
}

}  // namespace kernlet::KERNLET_TARGET
