#pragma once

// The functions that are built on exp. docs/kernels/elementwise.md has their errors.

#include "simd/exponential.h"

namespace kernlet::KERNLET_TARGET {

// Keeps -infinity from turning a product with a vanishing factor into NaN.
template <Real R>
KERNLET_INLINE R finite_below(R x) {
  return at_least(constant<R>(-kLargest<Scalar<R>>), x);
}

template <Real R>
KERNLET_INLINE R sigmoid(R x) {
  return 1 / one_plus_exp(-x);
}

template <Real R>
KERNLET_INLINE R silu(R x) {
  return finite_below(x) / one_plus_exp(-x);
}

template <Real R>
KERNLET_INLINE R tanh(R x) {
  const R limit = constant<R>(10, 20), clamped = at_most(limit, at_least(-limit, x));
  if constexpr (kIsSingle<R>) {
    // The addition formula, with tanh(x - r) = (power - 1) / (power + 1). The series is tanh(r) / r in r^2.
    static constexpr double kSeries[] = {0.131105617, -0.33331272, 1};
    const auto [power, r] = ReducedTwice<R>(clamped);
    const R small = r * polynomial(r * r, kSeries), below = 1 - power, above = 1 + power;
    return native::fma(small, above, -below) / native::fma(-small, below, above);
  } else {
    const R grown = expm1_of_twice(clamped);
    return grown / (grown + 2);
  }
}

template <Real R>
KERNLET_INLINE R softplus(R x) {
  return at_least(R{}, x) + log1p_of_fraction(exp(-abs(x)));
}

// tanh(log(1 + e)) is n / (n + 2), with n = e (e + 2).
template <Real R>
KERNLET_INLINE R mish(R x) {
  const R e = exp(at_most(constant<R>(20), x)), n = native::fma(e, e, e + e);
  return finite_below(x) * (n / (n + 2));
}

// (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel for negative x.
template <Real R>
KERNLET_INLINE R gelu_tanh(R x) {
  constexpr double kLinear = 1.5957691216057308;  // 2 sqrt(2 / pi)
  return finite_below(x) /
         one_plus_exp(x * native::fma(x * x, constant<R>(-kLinear * 0.044715), constant<R>(-kLinear)));
}

// The normal distribution function of -a, for a from 0 to where it is taken as 0.
template <Real R>
KERNLET_INLINE R normal_tail_end() {
  return constant<R>(13.26, 37.65);
}

template <Real R>
KERNLET_INLINE R normal_tail(R a) {
  const ReducedExponent<R> split(a * a * constant<R>(-0.5));
  const R density = split.quick_exp_of_r() * split.power();
  if constexpr (kIsSingle<R>) {
    // Phi(-a) exp(a^2 / 2) / t in t = 1 / (1 + a / 4), good to 1e-8.
    static constexpr double kSeries[] = {0.0168922655, -0.0645365641, 0.0558784343, 0.0226117838,
                                         0.0177344028, 0.0838511661,  0.0730129108, 0.0952878222,
                                         0.0995214656, 0.0997463316};
    const R t = 1 / native::fma(a, constant<R>(0.25), constant<R>(1));
    return density * (t * polynomial(t, kSeries));
  } else {
    // Phi(-a) exp(a^2 / 2) (a + 1) in (a - 5) / (a + 5).
    static constexpr double kSeries[] = {
        2.1621886600626955e-09, 1.5217844896582094e-09, -2.6312251032435434e-08, -2.132764978647033e-08,
        1.913425386291301e-07,  1.2201788648993488e-07, -1.3043694027638602e-06, -6.629713457668531e-08,
        9.058634526041778e-06,  -9.897834128581297e-06, -5.360729114396236e-05,  0.0001823346133791683,
        7.79155305641523e-06,   -0.0016760724222617009, 0.006522000671975574,    -0.015170415395054367,
        0.024536963243440887,   -0.026401042966673536,  0.010002352385236698,    0.031030368425970647,
        -0.09155228183400911,   0.46151582985003775};
    return density / (a + 1) * polynomial((a - 5) / (a + 5), kSeries);
  }
}

template <Real R>
KERNLET_INLINE R gelu(R x) {
  const R a = at_most(normal_tail_end<R>(), abs(x));
  return native::fma(-a, normal_tail(a), native::max(constant<R>(-0.0), x));
}

template <Real R>
KERNLET_INLINE R erf(R x) {
  const R a = at_most(constant<R>(4, 6), abs(x));
  if constexpr (kIsSingle<R>) {
    // log(1 - erf(a)) / 2a, fitted for the relative error in erf: one formula serves every a.
    static constexpr double kSeries[] = {-1.74098241e-05, 0.000171756954, -0.000580727123, -0.000154610185,
                                         0.00968996622,   -0.0514146201,  -0.318307579,    -0.564189613};
    return with_sign_of(x, expm1_of_twice(a * polynomial(a, kSeries)));
  } else {
    // erf(a) / a - 1 in a^2, up to 1.
    static constexpr double kSeries[] = {
        -7.795898827002142e-10, 1.3720064546777686e-08, -1.6208483801871705e-07, 1.6447424703317362e-06,
        -1.492473690741966e-05, 0.00012055294904839707, -0.0008548325975389692,  0.0052239776071164225,
        -0.02686617064323777,   0.11283791670945006,    -0.37612638903183543,    0.12837916709551256};
    const R small = native::fma(a, polynomial(a * a, kSeries), a);
    return with_sign_of(x, a < 1 ? small : 1 - 2 * normal_tail(a * 1.4142135623730951));
  }
}

}  // namespace kernlet::KERNLET_TARGET
