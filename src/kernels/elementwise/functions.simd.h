#pragma once

// The functions of functions.inc, on registers.

#include "simd/activations.h"
#include "simd/trigonometric.h"

namespace kernlet::KERNLET_TARGET {

template <class R>
concept Integer = std::is_same_v<R, native::Ints> || std::is_same_v<R, native::Longs>;

// The same bits in a type whose arithmetic wraps.
template <class R>
KERNLET_INLINE auto wrapping(R x) {
  if constexpr (Real<R>) {
    return x;
  } else {
    return std::conditional_t<sizeof x[0] == 4, native::Words, native::UnsignedLongs>(x);
  }
}

using native::sqrt;
KERNLET_INLINE auto relu(auto x) { return native::max(decltype(x){}, x); }
KERNLET_INLINE auto neg(auto x) { return decltype(x)(-wrapping(x)); }
KERNLET_INLINE auto abs(Integer auto x) { return x < 0 ? neg(x) : x; }
KERNLET_INLINE auto reciprocal(auto x) { return 1 / x; }
KERNLET_INLINE auto sin(auto x) { return shifted_sine<0>(x); }
KERNLET_INLINE auto cos(auto x) { return shifted_sine<1>(x); }
KERNLET_INLINE auto floor(auto x) { return native::round<native::Rounding::down>(x); }
KERNLET_INLINE auto ceil(auto x) { return native::round<native::Rounding::up>(x); }
KERNLET_INLINE auto round(auto x) { return native::round<native::Rounding::nearest>(x); }

KERNLET_INLINE auto leaky_relu(auto x, auto slope) { return x > 0 ? x : x * slope; }
KERNLET_INLINE auto bias_gelu(auto x, auto bias) { return gelu(x + bias); }
KERNLET_INLINE auto add(auto a, auto b) { return decltype(a)(wrapping(a) + wrapping(b)); }
KERNLET_INLINE auto subtract(auto a, auto b) { return decltype(a)(wrapping(a) - wrapping(b)); }
KERNLET_INLINE auto multiply(auto a, auto b) { return decltype(a)(wrapping(a) * wrapping(b)); }

// The driver refuses a divisor of 0. This only has to survive it, and the one quotient that overflows.
template <class R>
KERNLET_INLINE R divide(R a, R b) {
  if constexpr (Real<R>) {
    return a / b;
  } else {
    const R divisor = b == 0 || b == -1 ? R{} + 1 : b;
    R quotient;
    if constexpr (sizeof a[0] == 4) {
      const Widened above = widen(a), below = widen(divisor);
      const native::Doubles halves[] = {above.half[0] / below.half[0], above.half[1] / below.half[1]};
      double __attribute__((vector_size(sizeof halves))) exact;
      __builtin_memcpy(&exact, halves, sizeof exact);
      quotient = __builtin_convertvector(exact, R);
    } else {
      quotient = a / divisor;
    }
    return b == -1 ? neg(quotient) : quotient;
  }
}

// A negative power is rounded towards zero, and taken as 0 for a base of 0.
template <Integer R>
KERNLET_INLINE R power(R x, R y) {
  const R one = R{} + 1;
  R result = y < 0 && x != 1 && x != -1 ? R{} : one;
  for (y = y < 0 ? y & 1 : y; native::any(native::Ints(y != 0)); y >>= 1) {
    result = multiply(result, (y & 1) != 0 ? x : one);
    x = multiply(x, x);
  }
  return result;
}

template <class R>
KERNLET_INLINE R minimum(R a, R b) {
  if constexpr (Real<R>) return is_nan(b) ? b : native::min(b, a);
  return b < a ? b : a;
}

template <class R>
KERNLET_INLINE R maximum(R a, R b) {
  if constexpr (Real<R>) return is_nan(b) ? b : native::max(b, a);
  return b > a ? b : a;
}

KERNLET_INLINE auto equal(auto a, auto b) { return a == b; }
KERNLET_INLINE auto not_equal(auto a, auto b) { return a != b; }
KERNLET_INLINE auto less(auto a, auto b) { return a < b; }
KERNLET_INLINE auto less_equal(auto a, auto b) { return a <= b; }
KERNLET_INLINE auto greater(auto a, auto b) { return a > b; }
KERNLET_INLINE auto greater_equal(auto a, auto b) { return a >= b; }

KERNLET_INLINE auto where(auto condition, auto a, auto b) { return condition != 0 ? a : b; }
KERNLET_INLINE auto clip(auto x, auto low, auto high) { return minimum(maximum(x, low), high); }

template <class R>
KERNLET_INLINE R multiply_add(R a, R b, R c) {
  if constexpr (Real<R>) return native::fma(a, b, c);
  return add(multiply(a, b), c);
}

}  // namespace kernlet::KERNLET_TARGET
