#pragma once

// Vector exp and log, and the activations built on them. docs/kernels/elementwise.md has their errors.

#include "simd/vector.h"

namespace kernlet::KERNLET_TARGET {

// ln 2 in two parts. The first has 9 bits, so its product with an exponent is exact.
inline constexpr float kLn2High = 0.693359375F;
inline constexpr float kLn2Low = -2.12194442e-4F;

// Coefficients run from the highest power down.
template <int kCount>
KERNLET_INLINE F32 polynomial(F32 x, const float (&coefficients)[kCount]) {
  F32 sum = splat(coefficients[0]);
  KERNLET_UNROLL
  for (int i = 1; i < kCount; ++i) sum = fma(sum, x, splat(coefficients[i]));
  return sum;
}

// exp(x) = mantissa * 2^exponent, for |x| up to a few hundred.
struct SplitExp {
  F32 mantissa;
  I32 exponent;
};

KERNLET_INLINE SplitExp split_exp(F32 x) {
  // A minimax fit of (exp(r) - 1 - r) / r^2 on |r| <= ln(2) / 2, good to 3e-9.
  static constexpr float kSeries[] = {0.00138145674F, 0.008368738F, 0.041668389F, 0.166665211F, 0.49999994F};
  const I32 exponent = round_to_int(x * 1.44269502F);
  const F32 n = to_f32(exponent);
  const F32 r = fma(n, splat(-kLn2Low), fma(n, splat(-kLn2High), x));
  return {fma(r * r, polynomial(r, kSeries), r) + 1.0F, exponent};
}

KERNLET_INLINE F32 power_of_two(I32 exponent) { return from_bits((exponent + 127) << 23); }

KERNLET_INLINE F32 exp(F32 x) {
  const SplitExp split = split_exp(min(splat(89.0F), max(splat(-104.0F), x)));
  // Two factors, so that overflow and denormals come from the last product's own rounding.
  const I32 half = shift_right_signed(split.exponent, 1);
  return split.mantissa * power_of_two(half) * power_of_two(split.exponent - half);
}

// For softmax weights, x <= 0. Gives 0 where exp would near the denormals, which stall some CPUs.
KERNLET_INLINE F32 exp_of_nonpositive(F32 x) {
  const F32 lowest = splat(-86.0F);
  const SplitExp split = split_exp(max(lowest, x));
  return if_less(x, lowest, splat(0.0F), split.mantissa * power_of_two(split.exponent));
}

KERNLET_INLINE F32 log(F32 x) {
  constexpr int32_t kSqrtHalfBits = 0x3f3504f3;
  static constexpr float kSeries[] = {2.0F / 9, 2.0F / 7, 2.0F / 5, 2.0F / 3};
  const F32 smallest_normal = splat(0x1p-126F);
  const I32 bits = bits_of(if_less(x, smallest_normal, x * 0x1p23F, x)) - kSqrtHalfBits;
  const F32 n = to_f32(shift_right_signed(bits, 23)) - if_less(x, smallest_normal, splat(23.0F), splat(0.0F));

  // x = 2^n (1 + f), and log(1 + f) = 2 atanh(s), arranged so that f itself is added last and exactly.
  const F32 f = from_bits((bits & 0x7fffff) + kSqrtHalfBits) + -1.0F;
  const F32 s = f / (f + 2.0F);
  const F32 half_square = f * f * 0.5F;
  const F32 small_terms = fma(s, fma(s * s, polynomial(s * s, kSeries), half_square), n * kLn2Low);
  const F32 result = fma(n, splat(kLn2High), f - (half_square - small_terms));

  const F32 zero = splat(0.0F);
  const F32 positive = if_less(zero, x, result, if_less(x, zero, splat(kNaN), splat(-kInfinity)));
  return if_less(x, splat(kInfinity), positive, x);
}

// Keeps -infinity from turning a product with a vanishing factor into NaN.
KERNLET_INLINE F32 finite_below(F32 x) { return max(splat(-0x1.fffffep127F), x); }

KERNLET_INLINE F32 sigmoid(F32 x) { return splat(1.0F) / (exp(-x) + 1.0F); }

KERNLET_INLINE F32 silu(F32 x) { return finite_below(x) / (exp(-x) + 1.0F); }

// (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel for negative x.
KERNLET_INLINE F32 gelu_tanh(F32 x) {
  constexpr float kLinear = 1.59576912F;  // 2 sqrt(2 / pi)
  return finite_below(x) / (exp(x * fma(x * x, splat(-kLinear * 0.044715F), splat(-kLinear))) + 1.0F);
}

KERNLET_INLINE F32 gelu(F32 x) {
  // A minimax fit of Phi(-x) exp(x^2 / 2) / t in t = 1 / (1 + x / 4), for x up to 14.5, good to 1e-8.
  static constexpr float kSeries[] = {0.0168922655F, -0.0645365641F, 0.0558784343F, 0.0226117838F,
                                      0.0177344028F, 0.0838511661F,  0.0730129108F, 0.0952878222F,
                                      0.0995214656F, 0.0997463316F};
  const F32 t = splat(1.0F) / fma(abs(x), splat(0.25F), splat(1.0F));
  const F32 tail = exp(x * x * -0.5F) * (t * polynomial(t, kSeries));
  return finite_below(x) * if_less(x, splat(0.0F), tail, splat(1.0F) - tail);
}

}  // namespace kernlet::KERNLET_TARGET
