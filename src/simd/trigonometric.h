#pragma once

// Vector sin and cos. docs/kernels/elementwise.md has their errors.

#include "simd/real.h"

namespace kernlet::KERNLET_TARGET {

// Up to here, a count of quarter turns has at most 20 bits, and exact products with pieces of 33.
inline constexpr double kLargestReducedAngle = 1e6;

// x - n pi / 2. Floats take this way too: near a multiple of pi they lose all their own bits.
KERNLET_INLINE native::Doubles less_quarter_turns(native::Doubles x, native::Doubles n, int pieces) {
  static constexpr double kQuarterTurn[] = {0x1.921fb544p+0, 0x1.0b4611a6p-34, 0x1.3198a2ep-69,
                                            0x1.b839a252049c1p-104};
  KERNLET_UNROLL
  for (int i = 0; i < pieces; ++i) x = native::fma(n, constant<native::Doubles>(-kQuarterTurn[i]), x);
  return x;
}

// Larger angles need a thousand bits of pi, and are left to the C library.
template <Real R>
[[gnu::noinline]] R with_huge_angles(R x, R result, bool is_cosine) {
  for (unsigned lane = 0; lane < sizeof x / sizeof x[0]; ++lane) {
    if (__builtin_fabs(x[lane]) > kLargestReducedAngle)
      result[lane] = static_cast<Scalar<R>>(is_cosine ? __builtin_cos(x[lane]) : __builtin_sin(x[lane]));
  }
  return result;
}

// The sine of x plus kQuarters quarter turns.
template <int kQuarters, Real R>
KERNLET_INLINE R shifted_sine(R x) {
  // (sin(r) / r - 1) / r^2 and (cos(r) - 1) / r^2 in r^2, for |r| up to pi / 4.
  static constexpr double kSinSingle[] = {-0.000195184082, 0.0083321901, -0.166666552};
  static constexpr double kCosSingle[] = {2.44306611e-05, -0.00138873013, 0.0416666456, -0.5};
  static constexpr double kSinDouble[] = {1.5917848524808262e-10, -2.5051127944014188e-08,
                                          2.755731608381636e-06,  -0.00019841269836722418,
                                          0.008333333333330925,   -0.16666666666666666};
  static constexpr double kCosDouble[] = {-1.1367793938832811e-11,
                                          2.087588326175103e-09,
                                          -2.7557315544387844e-07,
                                          2.4801587293630193e-05,
                                          -0.0013888888888880693,
                                          0.04166666666666664,
                                          -0.5};
  constexpr double kQuartersInARadian = 0.6366197723675814;
  R n, r;
  if constexpr (kIsSingle<R>) {
    Widened angle = widen(x), quarters;
    KERNLET_UNROLL
    for (int i = 0; i < 2; ++i) {
      quarters.half[i] =
          angle.half[i] * kQuartersInARadian + kShifter<native::Doubles> - kShifter<native::Doubles>;
      angle.half[i] = less_quarter_turns(angle.half[i], quarters.half[i], 3);
    }
    n = narrow(quarters);
    r = narrow(angle);
  } else {
    n = x * kQuartersInARadian + kShifter<R> - kShifter<R>;
    r = less_quarter_turns(x, n, 4);
  }
  const R square = r * r;
  const R sine = with_sign_of(r, native::fma(r, square * polynomial(square, kSinSingle, kSinDouble), r));
  const R cosine = native::fma(square, polynomial(square, kCosSingle, kCosDouble), constant<R>(1));
  const auto quadrant = Bits<R>(n + constant<R>(kShifter<R> + kQuarters));
  const auto result =
      R(Bits<R>((quadrant & 1) == 0 ? sine : cosine) ^ (quadrant >> 1 << (8 * sizeof x[0] - 1)));
  const bool has_huge = native::any(native::Ints(abs(x) > constant<R>(kLargestReducedAngle)));
  return has_huge ? with_huge_angles(x, result, kQuarters == 1) : result;
}

}  // namespace kernlet::KERNLET_TARGET
