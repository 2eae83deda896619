#pragma once

// Any CPU: 16-byte generic vectors, which the compiler maps to SSE2 on x86-64.

#include "kernlet/half.h"
#include "simd/native.h"

namespace kernlet::KERNLET_TARGET::native {

inline constexpr int kRegisters = 16;
inline constexpr bool kFusesFma = false;
inline constexpr bool kHasShortDot = true;
inline constexpr bool kByteDotIsSigned = false;

KERNLET_INLINE Doubles splat(double value) { return Doubles{value, value}; }
KERNLET_INLINE Floats splat(float value) { return Floats{value, value, value, value}; }
KERNLET_INLINE Ints splat(int32_t value) { return Ints{value, value, value, value}; }

// Rounds twice, since a fused one in software is 20 times slower. This is why `portable` has bits
// of its own.
KERNLET_INLINE Floats fma(Floats a, Floats b, Floats c) { return a * b + c; }
KERNLET_INLINE Doubles fma(Doubles a, Doubles b, Doubles c) { return a * b + c; }
KERNLET_INLINE Floats add_product(Floats sum, Floats a, Floats b, int = 0) { return a * b + sum; }
KERNLET_INLINE Doubles add_product(Doubles sum, Doubles a, Doubles b, int = 0) { return a * b + sum; }
KERNLET_INLINE Floats min(Floats a, Floats b) { return a < b ? a : b; }
KERNLET_INLINE Floats max(Floats a, Floats b) { return a > b ? a : b; }
KERNLET_INLINE Doubles min(Doubles a, Doubles b) { return a < b ? a : b; }
KERNLET_INLINE Doubles max(Doubles a, Doubles b) { return a > b ? a : b; }
KERNLET_INLINE Floats sqrt(Floats v) {
  return Floats{__builtin_sqrtf(v[0]), __builtin_sqrtf(v[1]), __builtin_sqrtf(v[2]), __builtin_sqrtf(v[3])};
}
KERNLET_INLINE Doubles sqrt(Doubles v) { return Doubles{__builtin_sqrt(v[0]), __builtin_sqrt(v[1])}; }

// Adding the first number that has no fraction rounds it away.
template <Rounding kMode, class Real>
KERNLET_INLINE Real round(Real value) {
  using Bits = decltype(value < 0);
  const Real whole = Real{} + (sizeof value[0] == 4 ? 0x1p23F : 0x1p52F);
  const Bits sign = Bits(value) & Bits(-Real{});
  const auto magnitude = Real(Bits(value) ^ sign);
  auto rounded = Real(Bits(magnitude < whole ? magnitude + whole - whole : magnitude) | sign);
  if constexpr (kMode == Rounding::down) rounded = rounded > value ? rounded - 1 : rounded;
  if constexpr (kMode == Rounding::up) rounded = rounded < value ? rounded + 1 : rounded;
  return Real(Bits(rounded) | sign);
}

KERNLET_INLINE void stream(void* to, Ints values) { store_as(to, values); }
KERNLET_INLINE void finish_streaming() {}

KERNLET_INLINE bool any(Ints mask) { return (Longs(mask)[0] | Longs(mask)[1]) != 0; }

KERNLET_INLINE Ints round_to_int(Floats value) {
  const Floats shifter = splat(0x1.8p23F);
  return Ints(Words(value + shifter) - Words(shifter));
}

template <int kDistance>
KERNLET_INLINE Ints swap_lanes(Ints v) {
  return Ints{v[kDistance], v[1 ^ kDistance], v[2 ^ kDistance], v[3 ^ kDistance]};
}

template <int kSize, int kHalf>
KERNLET_INLINE Ints zip(Ints a, Ints b) {
  Ints zipped;
  KERNLET_UNROLL
  for (int at = 0; at < kBytes; at += kSize) {
    const auto* from = reinterpret_cast<const char*>(at / kSize % 2 == 0 ? &a : &b);
    __builtin_memcpy(reinterpret_cast<char*>(&zipped) + at, from + 8 * kHalf + at / (2 * kSize) * kSize,
                     kSize);
  }
  return zipped;
}

KERNLET_INLINE Ints load_first(const void* from, int count) { return load_under_sixteen(from, count); }
KERNLET_INLINE void store_first(void* to, Ints values, int count) { store_by_halving(to, values, count); }

template <class T>
KERNLET_INLINE Ints load_widened(const void* from) {
  const auto* bytes = static_cast<const char*>(from);
  return Ints{load_as<T>(bytes), load_as<T>(bytes + sizeof(T)), load_as<T>(bytes + 2 * sizeof(T)),
              load_as<T>(bytes + 3 * sizeof(T))};
}

template <class T>
KERNLET_INLINE void store_narrowed(void* to, Ints values) {
  for (int lane = 0; lane < kWidth; ++lane) {
    store_as(static_cast<char*>(to) + lane * sizeof(T), static_cast<T>(values[lane]));
  }
}

KERNLET_INLINE Ints load_i8(const void* from) { return load_widened<int8_t>(from); }
KERNLET_INLINE Ints load_u16(const void* from) { return load_widened<uint16_t>(from); }
KERNLET_INLINE void store_i8(void* to, Ints values) { store_narrowed<int8_t>(to, values); }
KERNLET_INLINE void store_u16(void* to, Ints values) { store_narrowed<uint16_t>(to, values); }
KERNLET_INLINE Ints load_pieces(const void* const* pieces) { return load_as<Ints>(pieces[0]); }

KERNLET_INLINE Floats load_bf16(const void* from) { return Floats(Words(load_u16(from)) << 16); }

KERNLET_INLINE Floats load_f16(const void* from) {
  const Ints bits = load_u16(from);
  const Ints magnitude = bits & 0x7fff;
  const Ints normal = (magnitude << 13) + (magnitude >= 0x7c00 ? splat(224 << 23) : splat(112 << 23));
  const auto denormal = Ints(__builtin_convertvector(magnitude, Floats) * 0x1p-24F);
  return Floats(Words(magnitude < 0x400 ? denormal : normal) | Words(bits & 0x8000) << 16);
}

KERNLET_INLINE void store_f16(void* to, Floats values) {
  for (int lane = 0; lane < kWidth; ++lane) {
    store_as(static_cast<char*>(to) + lane * sizeof(Float16), to_float16(values[lane]));
  }
}

[[gnu::noinline]] inline Ints look_up(const int8_t* table, Ints indices) {
  int8_t bytes[kBytes];
  store_as(bytes, indices);
  for (int8_t& byte : bytes) byte = table[byte & 15];
  return load_as<Ints>(bytes);
}

KERNLET_INLINE Ints low_shorts(Ints v) { return Ints(Words(v) << 16) >> 16; }

KERNLET_INLINE Ints dot_shorts(Ints sums, Ints a, Ints b) {
  return sums + low_shorts(a) * low_shorts(b) + (a >> 16) * (b >> 16);
}

// Both byte products are one signed product here; codes below 128 read the same either way.
struct FullDot {
  static constexpr int kOffset = 0;
  static constexpr int kMaxSum = INT32_MAX;
  static constexpr bool kSumsInShorts = false;
  using Codes = Ints;

  KERNLET_INLINE static Codes prepare(Ints codes) { return codes; }
  KERNLET_INLINE static Ints add(Ints sums, Codes codes, Ints quads) {
    // Two products fit in int16 unless all four bytes are -128, which the ranges rule out.
    const auto pairs = Ints(even_bytes(codes) * even_bytes(quads) + odd_bytes(codes) * odd_bytes(quads));
    return sums + low_shorts(pairs) + (pairs >> 16);
  }
};
using SmallDot = FullDot;

}  // namespace kernlet::KERNLET_TARGET::native
