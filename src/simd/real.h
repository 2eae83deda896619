#pragma once

// What the functions of a register of floats or of doubles are built from. A lane's result depends on
// that lane alone, so it has the same bits at every register width.

#include <type_traits>
#include <utility>

#include "simd/native.h"

namespace kernlet::KERNLET_TARGET {

template <class R>
concept Real = std::is_same_v<R, native::Floats> || std::is_same_v<R, native::Doubles>;

template <Real R>
inline constexpr bool kIsSingle = std::is_same_v<R, native::Floats>;
template <Real R>
using Scalar = std::conditional_t<kIsSingle<R>, float, double>;
template <Real R>
using Bits = std::conditional_t<kIsSingle<R>, native::Words, native::UnsignedLongs>;

template <Real R>
inline constexpr int kFractionBits = kIsSingle<R> ? 23 : 52;
template <Real R>
inline constexpr int kExponentBias = kIsSingle<R> ? 127 : 1023;
template <class T>
inline constexpr T kLargest = sizeof(T) == 4 ? __FLT_MAX__ : __DBL_MAX__;

// Adding it rounds a number to an integer, which is then in the low bits.
template <Real R>
inline constexpr double kShifter = kIsSingle<R> ? 0x1.8p23 : 0x1.8p52;

template <Real R>
KERNLET_INLINE R constant(double value) {
  return native::splat(static_cast<Scalar<R>>(value));
}

template <Real R>
KERNLET_INLINE R constant(double if_single, double if_double) {
  return constant<R>(kIsSingle<R> ? if_single : if_double);
}

template <Real R>
KERNLET_INLINE R abs(R x) {
  return R(Bits<R>(x) & ~Bits<R>(constant<R>(-0.0)));
}

template <Real R>
KERNLET_INLINE R with_sign_of(R sign, R magnitude) {
  return R(Bits<R>(abs(magnitude)) | (Bits<R>(sign) & Bits<R>(constant<R>(-0.0))));
}

template <Real R>
KERNLET_INLINE auto is_nan(R x) {
  return x != x;  // NOLINT(misc-redundant-expression)
}

// Both keep a NaN. Of two zeros they may give either.
template <Real R>
KERNLET_INLINE R at_most(R limit, R x) {
#if defined(KERNLET_HAS_MIN_OR_NAN)
  return native::min_or_nan(limit, x);
#else
  return native::min(limit, x);
#endif
}
template <Real R>
KERNLET_INLINE R at_least(R limit, R x) {
#if defined(KERNLET_HAS_MIN_OR_NAN)
  return native::max_or_nan(limit, x);
#else
  return native::max(limit, x);
#endif
}

// Coefficients run from the highest power down.
template <Real R, int kCount>
KERNLET_INLINE R polynomial(R x, const double (&coefficients)[kCount]) {
  R sum = constant<R>(coefficients[0]);
  [&]<int... kIndex>(std::integer_sequence<int, kIndex...>) KERNLET_LAMBDA_INLINE {
    ((sum = native::fma(sum, x, constant<R>(coefficients[kIndex + 1]))), ...);
  }
  (std::make_integer_sequence<int, kCount - 1>());
  return sum;
}

template <Real R, int kSingle, int kDouble>
KERNLET_INLINE R polynomial(R x, const double (&if_single)[kSingle], const double (&if_double)[kDouble]) {
  if constexpr (kIsSingle<R>) {
    return polynomial(x, if_single);
  } else {
    return polynomial(x, if_double);
  }
}

// A rounded result, and what the rounding took off.
struct Exact {
  native::Doubles high;
  native::Doubles low;
};

// For |a| >= |b|, or a = 0.
KERNLET_INLINE Exact exact_sum(native::Doubles a, native::Doubles b) {
  const native::Doubles sum = a + b;
  return {sum, b - (sum - a)};
}

KERNLET_INLINE Exact exact_product(native::Doubles a, native::Doubles b) {
  using native::Doubles;
  const Doubles product = a * b;
  if constexpr (native::kFusesFma) return {product, native::fma(a, b, -product)};
  // Halves of 26 and 27 bits, whose products are exact but for the last bit of the smallest.
  const auto upper = [](Doubles x) KERNLET_LAMBDA_INLINE { return Doubles(Bits<Doubles>(x) >> 27 << 27); };
  const Doubles a1 = upper(a), a2 = a - a1, b1 = upper(b), b2 = b - b1;
  return {product, a1 * b1 - product + a1 * b2 + a2 * b1 + a2 * b2};
}

// The lanes of a register of floats, in two of doubles.
struct Widened {
  native::Doubles half[2];
};

using HalfFloats = float __attribute__((vector_size(native::kBytes / 2)));

template <class R, int... kLane>
KERNLET_INLINE Widened widen(R x, std::integer_sequence<int, kLane...>) {
  return {{__builtin_convertvector(__builtin_shufflevector(x, x, kLane...), native::Doubles),
           __builtin_convertvector(__builtin_shufflevector(x, x, (kLane + native::kWidth / 2)...),
                                   native::Doubles)}};
}

// Of floats or of ints. Converting all the ints at once crashes an unoptimized g++ 12.
template <class R>
KERNLET_INLINE Widened widen(R x) {
  return widen(x, std::make_integer_sequence<int, native::kWidth / 2>());
}

template <int... kLane>
KERNLET_INLINE native::Floats narrow(Widened x, std::integer_sequence<int, kLane...>) {
  return __builtin_shufflevector(__builtin_convertvector(x.half[0], HalfFloats),
                                 __builtin_convertvector(x.half[1], HalfFloats), kLane...);
}

KERNLET_INLINE native::Floats narrow(Widened x) {
  return narrow(x, std::make_integer_sequence<int, native::kWidth>());
}

// For a double on its way to a half type, which must not be rounded to nearest twice. It keeps 14 bits,
// the last of them set if any were dropped: enough for either type, and few enough to be exact as a float
// wherever they could matter.
KERNLET_INLINE native::Doubles round_to_odd(native::Doubles x) {
  constexpr uint64_t kDropped = (uint64_t{1} << 39) - 1;
  const auto bits = native::UnsignedLongs(x);
  return native::Doubles((bits | ((bits & kDropped) + kDropped)) & ~kDropped);
}

}  // namespace kernlet::KERNLET_TARGET
