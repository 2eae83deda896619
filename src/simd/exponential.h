#pragma once

// Vector exp, log and power. docs/kernels/elementwise.md has their errors. The series for f32 are minimax
// fits, and those for f64 Chebyshev interpolants.

#include "simd/real.h"
#include "simd/vector.h"

namespace kernlet::KERNLET_TARGET {

inline constexpr double kLn2 = 0.6931471805599453;

// ln 2 in two parts. The first is so short that its product with an exponent is exact.
template <Real R>
inline constexpr double kLn2High = kIsSingle<R> ? 0.693359375 : 0x1.62e42feep-1;
template <Real R>
inline constexpr double kLn2Low = kIsSingle<R> ? -2.12194442e-4 : 0x1.a39ef35793c76p-33;

// (exp(r) - 1 - r) / r^2 on |r| <= ln(2) / 2. They leave 3e-9 and 2e-19 in exp.
inline constexpr double kExpSingle[] = {0.00138145674, 0.008368738, 0.041668389, 0.166665211, 0.49999994};
inline constexpr double kExpDouble[] = {2.0914707069612355e-09,
                                        2.510524515390137e-08,
                                        2.7557273594799413e-07,
                                        2.755725533255441e-06,
                                        2.480158732558584e-05,
                                        0.00019841269874873975,
                                        0.0013888888888883737,
                                        0.00833333333332612,
                                        0.04166666666666667,
                                        0.1666666666666667,
                                        0.5};

// x = n ln 2 + r, with n whole.
template <Real R>
struct ReducedExponent {
  static constexpr double kBiasedShifter = kShifter<R> + kExponentBias<R>;

  R shifted;  // n + kBiasedShifter
  R n;
  R r;

  KERNLET_INLINE explicit ReducedExponent(R x)
      : shifted(native::fma(x, constant<R>(1 / kLn2), constant<R>(kBiasedShifter))),
        n(shifted - constant<R>(kBiasedShifter)),
        r(native::fma(n, constant<R>(-kLn2Low<R>), native::fma(n, constant<R>(-kLn2High<R>), x))) {}

  // 2^n. One step past the normal numbers, it is 0 or infinity.
  KERNLET_INLINE R power() const { return R(Bits<R>(shifted) << kFractionBits<R>); }

  // value * 2^n, for n up to twice as far out. Overflow and denormals come from one rounding.
  KERNLET_INLINE R scale(R value) const {
#if defined(KERNLET_HAS_SCALE)
    return native::scale(value, n);
#else
    const auto half = Bits<R>(native::fma(n, constant<R>(0.5), constant<R>(kBiasedShifter)));
    return value * R(half << kFractionBits<R>) *
           R((Bits<R>(shifted) - half + kExponentBias<R>) << kFractionBits<R>);
#endif
  }

  KERNLET_INLINE R exp_of_r() const {
    const R series = polynomial(r, kExpSingle, kExpDouble), one = constant<R>(1);
    // Without fused products, the longer way keeps within an ULP.
    return native::kFusesFma ? native::fma(native::fma(series, r, one), r, one)
                             : native::fma(r * r, series, r) + one;
  }

  // For f32, an instruction fewer and within 1e-7.
  KERNLET_INLINE R quick_exp_of_r() const {
    static constexpr double kSeries[] = {0.00828948338, 0.0418981574, 0.166676506,
                                         0.499991477,   0.999999702,  1};
    if constexpr (kIsSingle<R>) return polynomial(r, kSeries);
    return exp_of_r();
  }
};

template <Real R>
KERNLET_INLINE R exp(R x) {
#if defined(KERNLET_HAS_SCALE)
  // No upper bound is needed: the series has no root, and scaling by 2^infinity makes even a NaN infinite.
  const ReducedExponent<R> split(at_least(constant<R>(-104, -746), x));
#else
  // Where every result is normal, a third of the instructions can be saved with no change of bits.
  if (__builtin_expect(native::kFusesFma && !native::any(native::Ints(abs(x) > constant<R>(87, 708))), 1)) {
    const ReducedExponent<R> split(x);
    return split.exp_of_r() * split.power();
  }
  const ReducedExponent<R> split(at_most(constant<R>(89, 710), at_least(constant<R>(-104, -746), x)));
#endif
  return split.scale(split.exp_of_r());
}

// Where power() reaches 0 and infinity.
template <Real R>
KERNLET_INLINE R lowest_exponent() {
  return constant<R>(-88, -709);
}
template <Real R>
KERNLET_INLINE R highest_exponent() {
  return constant<R>(88.7, 709.7);
}

// For softmax weights, x <= 0. Gives 0 in place of the denormals, which stall some CPUs.
template <Real R>
KERNLET_INLINE R exp_of_nonpositive(R x) {
  x = at_least(lowest_exponent<R>(), x);
  ReducedExponent<R> split(x);
  // In f32, ln 2 in one part errs by 3e-9 |x|: a tenth of what x itself lost as a difference.
  if constexpr (kIsSingle<R> && native::kFusesFma) split.r = native::fma(split.n, constant<R>(-kLn2), x);
  return split.quick_exp_of_r() * split.power();
}

template <Real R>
KERNLET_INLINE Vector<R> exp_of_nonpositive(Vector<R> x) {
  KERNLET_BY_PARTS(Vector<R>, exp_of_nonpositive(x.part[p]));
}

// 1 + exp(x), which is infinite from a little before exp is.
template <Real R>
KERNLET_INLINE R one_plus_exp(R x) {
  const ReducedExponent<R> split(at_most(highest_exponent<R>(), at_least(lowest_exponent<R>(), x)));
  return native::fma(split.quick_exp_of_r(), split.power(), constant<R>(1));
}

// exp(2 x) = power * exp(2 r), for |x| up to 20. The error of r grows with x, where tanh and erf no longer
// feel it.
template <Real R>
struct ReducedTwice {
  R power;
  R r;

  KERNLET_INLINE explicit ReducedTwice(R x) {
    const R shifter = constant<R>(ReducedExponent<R>::kBiasedShifter);
    const R shifted = native::fma(x, constant<R>(2 / kLn2), shifter);
    power = R(Bits<R>(shifted) << kFractionBits<R>);
    r = native::fma(shifted - shifter, constant<R>(-kLn2 / 2), x);
  }
};

// exp(2 x) - 1.
template <Real R>
KERNLET_INLINE R expm1_of_twice(R x) {
  // The series of (exp(2 r) - 1) / r.
  static constexpr double kSingle[] = {64 * 0.00138706458, 32 * 0.00836625881, 16 * 0.0416674353,
                                       8 * 0.166665465,    4 * 0.49999997,     2};
  const auto [power, r] = ReducedTwice<R>(x);
  const R series = kIsSingle<R> ? polynomial(r, kSingle)
                                : native::fma(polynomial(r + r, kExpDouble), 4 * r, constant<R>(2));
  // In this order, -0 stays -0.
  return native::fma(power, r * series, -(1 - power));
}

// x = 2^n (1 + f), with 1 + f between the square roots of a half and of two.
template <Real R>
struct ReducedLogarithm {
  R n;
  R f;

  KERNLET_INLINE explicit ReducedLogarithm(R x) {
    const auto is_denormal = x < constant<R>(0x1p-126, 0x1p-1022);
    const R unit = constant<R>(0x1p23, 0x1p52);
    const auto root_of_half = Bits<R>(constant<R>(0.7071067811865476)), one = Bits<R>(constant<R>(1));
    const Bits<R> bits = Bits<R>(is_denormal ? x * unit : x) + (one - root_of_half);
    // Under 2^23, the exponent field reads as a whole number.
    const R field = R(bits >> kFractionBits<R> | Bits<R>(unit)) - unit;
    n = field -
        (is_denormal ? constant<R>(kExponentBias<R> + kFractionBits<R>) : constant<R>(kExponentBias<R>));
    f = R((bits & (Bits<R>(constant<R>(0x1p-126, 0x1p-1022)) - 1)) + root_of_half) - 1;
  }
};

// The logarithm of 0, infinity, NaN and negative numbers, or else `usual`.
template <Real R>
KERNLET_INLINE R special_log_or(R x, R usual) {
  const R positive = x > 0 ? usual : x < 0 ? constant<R>(kNaN) : constant<R>(-kInfinity);
  return x < constant<R>(kInfinity) ? positive : x;
}

template <Real R>
KERNLET_INLINE R log(R x) {
  // (2 atanh(s) - 2 s) / s^3 in s^2.
  static constexpr double kSingle[] = {2.0 / 9, 2.0 / 7, 2.0 / 5, 2.0 / 3};
  static constexpr double kDouble[] = {0.1461703754879165, 0.1533167403016786, 0.18182890556695602,
                                       0.2222221111514416, 0.2857142862609589, 0.3999999999989924,
                                       0.666666666666667};
  // log(1 + f) = 2 atanh(s), arranged so that f itself is added last and exactly.
  const auto [n, f] = ReducedLogarithm<R>(x);
  const R s = f / (f + 2), half_square = f * f * constant<R>(0.5);
  const R small_terms = native::fma(s, native::fma(s * s, polynomial(s * s, kSingle, kDouble), half_square),
                                    n * constant<R>(kLn2Low<R>));
  return special_log_or(x, native::fma(n, constant<R>(kLn2High<R>), f - (half_square - small_terms)));
}

// log(1 + x), for x from 0 to 1.
template <Real R>
KERNLET_INLINE R log1p_of_fraction(R x) {
  // (2 atanh(t / 2) - t) / t^3 in t^2.
  static constexpr double kSingle[] = {0.000547396485, 0.00218739291, 0.0125067923, 0.0833330154};
  static constexpr double kDouble[] = {7.707617574664846e-08,  1.6786076519288395e-07, 9.156091926262446e-07,
                                       4.063154360856609e-06,  1.8781213458201444e-05, 8.877826873111747e-05,
                                       0.00043402778744976297, 0.0022321428568053718,  0.012500000000004558,
                                       0.08333333333333333};
  const R t = x / native::fma(x, constant<R>(0.5), constant<R>(1));
  return native::fma(t, t * t * polynomial(t * t, kSingle, kDouble), t);
}

// exp(y log(x)) for x >= 0. The product reaches several hundred, so the logarithm needs ten bits more than
// the result has.
KERNLET_INLINE native::Floats positive_power(native::Floats x, native::Floats y) {
  using R = native::Doubles;
  // 2 atanh(s) / (s ln 2) in s^2, and (2^r - 1) / r. They leave 3e-14 and 5e-12.
  static constexpr double kLog2[] = {0.2828860495748357, 0.31990643690663795, 0.41220924225182637,
                                     0.5770779423527412, 0.9617966941140987,  2.885390081777848};
  static constexpr double kExp2[] = {1.3250801202957518e-06, 1.530370025193406e-05, 0.00015403475198638716,
                                     0.0013333478475487937,  0.00961812913523108,   0.05550410906324019,
                                     0.2402265069588851,     0.6931471805568327};
  const auto [n, f] = ReducedLogarithm<native::Floats>(x);
  const Widened whole = widen(special_log_or(x, n)), fraction = widen(f), exponent = widen(y);
  const R shifter = constant<R>(ReducedExponent<R>::kBiasedShifter);
  R product[2];
  KERNLET_UNROLL
  for (int i = 0; i < 2; ++i) {
    const R s = fraction.half[i] / (fraction.half[i] + 2);
    product[i] = exponent.half[i] * native::fma(s, polynomial(s * s, kLog2), whole.half[i]);
  }
  Widened result;
  KERNLET_UNROLL
  for (int i = 0; i < 2; ++i) {
    // Past the range of f32 and well within that of f64, so that narrowing alone overflows and underflows.
    const R t = at_most(constant<R>(200), at_least(constant<R>(-200), product[i]));
    const R shifted = t + shifter, r = t - (shifted - shifter),
            scale = R(Bits<R>(shifted) << kFractionBits<R>);
    result.half[i] = native::fma(r * scale, polynomial(r, kExp2), scale);
  }
  return narrow(result);
}

KERNLET_INLINE native::Doubles positive_power(native::Doubles x, native::Doubles y) {
  using R = native::Doubles;
  // (2 atanh(s) - 2 s - 2 s^3 / 3) / s^5 in s^2.
  static constexpr double kSeries[] = {
      0.11723603622905411, 0.11706195689881364, 0.13334806212100603, 0.15384594934597917,
      0.1818181833565416,  0.22222222221654733, 0.2857142857142937,  0.4};
  const auto [n, f] = ReducedLogarithm<R>(x);
  const Exact divisor = exact_sum(constant<R>(2), f);
  const R s = f / divisor.high;
  const Exact back = exact_product(s, divisor.high);
  const R s_low = (f - back.high - back.low - s * divisor.low) / divisor.high;

  const Exact square = exact_product(s, s), cube = exact_product(square.high, s);
  const Exact third_term = exact_product(cube.high, constant<R>(2.0 / 3));
  const R rest = third_term.low + (cube.low + square.low * s) * (2.0 / 3) + 2 * s_low * (1 + square.high) +
                 cube.high * (0x1.5555555555555p-55 + square.high * polynomial(square.high, kSeries));
  const Exact first = exact_sum(n * kLn2High<R>, 2 * s), second = exact_sum(first.high, third_term.high);
  const Exact logarithm = exact_sum(second.high, second.low + first.low + rest + n * kLn2Low<R>);

  const Exact product = exact_product(y, special_log_or(x, logarithm.high));
  ReducedExponent<R> split(at_most(constant<R>(710), at_least(constant<R>(-746), product.high)));
  split.r += abs(product.high) < 746 ? product.low + y * logarithm.low : R{};
  return split.scale(split.exp_of_r());
}

// With the special cases of C's pow().
template <Real R>
KERNLET_INLINE R power(R x, R y) {
  constexpr auto kNearest = native::Rounding::nearest;
  const R magnitude = abs(x) == 1 || y == 0 ? constant<R>(1) : positive_power(abs(x), y);
  const R half = y * constant<R>(0.5);
  const R if_whole = native::round<kNearest>(half) == half ? magnitude : with_sign_of(x, magnitude);
  const R if_fraction = x < 0 && x > constant<R>(-kInfinity) ? constant<R>(kNaN) : magnitude;
  return native::round<kNearest>(y) == y ? if_whole : if_fraction;
}

}  // namespace kernlet::KERNLET_TARGET
