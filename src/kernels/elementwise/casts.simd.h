#pragma once

// Conversions between any two types. Each is loaded into the nearest of f32, f64, i32 and i64.

#include "kernels/elementwise/loops.h"
#include "simd/real.h"
#include "simd/register.h"

namespace kernlet::KERNLET_TARGET {

// As many lanes as a register has floats. Such a vector may be wider than a register, and then cannot be
// passed by value.
template <class T>
struct LanesOf {
  // NOLINTNEXTLINE(modernize-use-using): from an alias, GCC would drop the attribute
  typedef T Type __attribute__((vector_size(native::kWidth * sizeof(T))));
};

template <class T>
inline constexpr bool kIsHalf = std::is_class_v<T>;

template <class T>
using Loaded = std::conditional_t<kIsHalf<T>, float, std::conditional_t<sizeof(T) == 1, int32_t, T>>;

// Towards zero, and into the range of To.
template <class To, class From, class Result>
KERNLET_INLINE void saturate(const typename LanesOf<From>::Type& x, Result& result) {
  using Values = typename LanesOf<From>::Type;
  constexpr uint64_t kHighest = ~uint64_t{0} >> (64 - 8 * sizeof(To) + std::is_signed_v<To>);
  constexpr auto kPastHighest = static_cast<From>(kHighest + 1),
                 kLowest = std::is_signed_v<To> ? -kPastHighest : 0;
  const Values fitting = x < kPastHighest ? (x > kLowest ? x : Values{} + kLowest) : Values{};
  result = __builtin_convertvector(fitting, Result) |
           (__builtin_convertvector(x >= kPastHighest, Result) & static_cast<Loaded<To>>(kHighest));
}

template <class From, class To>
KERNLET_INLINE void convert_register(const std::byte* from, std::byte* to) {
  using Value = Loaded<From>;
  using Result = typename LanesOf<Loaded<To>>::Type;
  typename LanesOf<Value>::Type x;
  if constexpr (kIsHalf<From>) {
    x = load_register(reinterpret_cast<const From*>(from));
  } else if constexpr (sizeof(From) == 1) {
    x = native::load_i8(from);
    if constexpr (std::is_same_v<From, uint8_t>) x &= 0xff;
    if constexpr (std::is_same_v<From, bool>) x = (x != 0) & 1;
  } else {
    __builtin_memcpy(&x, from, sizeof x);
  }

  Result y;
  if constexpr (std::is_same_v<To, bool>) {
    y = __builtin_convertvector(x != 0, Result) & 1;
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<Value>) {
    saturate<To, Value>(x, y);
  } else if constexpr (kIsHalf<To> && !std::is_same_v<Value, float> && sizeof(From) > 1) {
    Widened wide;
    if constexpr (sizeof(From) == 4) {
      wide = widen(x);
    } else {
      // Bits that a double would round away are folded into the lowest that it keeps.
      if constexpr (std::is_integral_v<From>)
        x = (x >> 53) != (x >> 63) ? (x | ((x & 0x7ff) + 0x7ff)) & ~0x7ff : x;
      const auto doubles = __builtin_convertvector(x, typename LanesOf<double>::Type);
      __builtin_memcpy(&wide, &doubles, sizeof wide);
    }
    y = narrow({{round_to_odd(wide.half[0]), round_to_odd(wide.half[1])}});
  } else if constexpr (std::is_same_v<To, double> && sizeof(Value) == 4) {
    const Widened wide = widen(x);
    __builtin_memcpy(&y, &wide, sizeof y);
  } else {
    y = __builtin_convertvector(x, Result);
  }

  if constexpr (kIsHalf<To>) {
    store_register(reinterpret_cast<To*>(to), y);
  } else if constexpr (sizeof(To) == 1) {
    native::store_i8(to, native::Ints(native::Words(y) << 24) >> 24);
  } else {
    __builtin_memcpy(to, &y, sizeof y);
  }
}

template <class From, class To>
void convert(const Lanes* inputs, std::byte* out, int64_t count, Traffic) {
  const Lanes in = inputs[0];
  for (int64_t i = 0; i < count; i += native::kWidth)
    convert_register<From, To>(in.data + i * in.step, out + i * sizeof(To));
}

template <class From, class... To>
consteval void add_casts(MapLoops::Table& table) {
  MapLoop* loops = table.loops[static_cast<int>(dtype_of(static_cast<From*>(nullptr)))];
  ((loops[static_cast<int>(dtype_of(static_cast<To*>(nullptr)))] = convert<From, To>), ...);
}

template <class... T>
consteval MapLoops::Table casts_among() {
  MapLoops::Table table{};
  (add_casts<T, T...>(table), ...);
  return table;
}

}  // namespace kernlet::KERNLET_TARGET
