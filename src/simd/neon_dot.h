#pragma once

// NEON's exact products of bytes: by sdot, or on ARMv8.0 by widening multiplications. Both sides are signed.

#include "simd/native.h"

namespace kernlet::KERNLET_TARGET::native {

#define KERNLET_HAS_BYTE_DOT
inline constexpr bool kByteDotIsSigned = true;

#if defined(KERNLET_NEON_DOTPROD)

// Four bytes in the first lane of a register. As a float they are loaded straight into one.
KERNLET_INLINE float factor(uint32_t quad) { return __builtin_bit_cast(float, quad); }

struct FullDot {
  static constexpr int kOffset = 0;
  static constexpr int kMaxSum = INT32_MAX;
  static constexpr bool kSumsInShorts = false;
  using Codes = Ints;

  KERNLET_INLINE static Codes prepare(Ints codes) { return codes; }
  KERNLET_INLINE static Ints add(Ints sums, Codes codes, Ints quads) {
    __asm__("sdot %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(codes), "w"(quads));
    return sums;
  }
  KERNLET_INLINE static Ints add(Ints sums, Codes codes, float quad) {
    __asm__("sdot %0.4s, %1.16b, %2.4b[0]" : "+w"(sums) : "w"(codes), "w"(quad));
    return sums;
  }
};
using SmallDot = FullDot;

template <class Quads>
KERNLET_INLINE Ints dot_bytes(Ints sums, Quads a, Ints b) {
  return FullDot::add(sums, b, a);
}

#else

KERNLET_INLINE Ints factor(uint32_t quad) { return splat(static_cast<int32_t>(quad)); }

// The even bytes, then the odd ones. Each half's products then widen into the lanes that they came from.
KERNLET_INLINE int8x16_t evens_then_odds(Ints bytes) {
  return vqtbl1q_s8(int8x16_t(bytes), uint8x16_t{0, 2, 4, 6, 8, 10, 12, 14, 1, 3, 5, 7, 9, 11, 13, 15});
}

// These are in assembly, or g++ 12 copies the low halves out first.
KERNLET_INLINE Ints even_products(int8x16_t a, int8x16_t b) {
  Ints shorts;
  __asm__("smull %0.8h, %1.8b, %2.8b" : "=w"(shorts) : "w"(a), "w"(b));
  return shorts;
}
KERNLET_INLINE Ints add_even_products(Ints shorts, int8x16_t a, int8x16_t b) {
  __asm__("smlal %0.8h, %1.8b, %2.8b" : "+w"(shorts) : "w"(a), "w"(b));
  return shorts;
}
KERNLET_INLINE Ints add_odd_products(Ints shorts, int8x16_t a, int8x16_t b) {
  __asm__("smlal2 %0.8h, %1.16b, %2.16b" : "+w"(shorts) : "w"(a), "w"(b));
  return shorts;
}

// Sums stay in int16, at two instructions for 16 products rather than three.
struct SmallDot {
  static constexpr int kMaxSum = INT16_MAX;
  static constexpr bool kSumsInShorts = true;
  using Codes = int8x16_t;

  KERNLET_INLINE static Codes prepare(Ints codes) { return evens_then_odds(codes); }
  KERNLET_INLINE static Ints add(Ints sums, Codes codes, Ints quads) {
    const int8x16_t activations = evens_then_odds(quads);
    return add_odd_products(add_even_products(sums, codes, activations), codes, activations);
  }
  KERNLET_INLINE static Ints total(Ints sums) { return vpaddlq_s16(Shorts(sums)); }
};

// Two products fit in int16 unless all four bytes are -128, which the ranges rule out.
struct FullDot : SmallDot {
  static constexpr int kOffset = 0;
  static constexpr int kMaxSum = INT32_MAX;
  static constexpr bool kSumsInShorts = false;

  KERNLET_INLINE static Ints add(Ints sums, Codes codes, Ints quads) {
    const int8x16_t activations = evens_then_odds(quads);
    return vpadalq_s16(sums, Shorts(add_odd_products(even_products(codes, activations), codes, activations)));
  }
};

// Here they can be, so each product is widened by itself.
KERNLET_INLINE Ints dot_bytes(Ints sums, Ints a, Ints b) {
  const int8x16_t first = evens_then_odds(a), second = evens_then_odds(b);
  return vpadalq_s16(vpadalq_s16(sums, Shorts(even_products(first, second))), vmull_high_s8(first, second));
}

#endif

#if defined(KERNLET_NEON_I8MM)
#define KERNLET_HAS_PAIR_DOT

// Each operand is two runs of 8 bytes. Lane 2 i + j adds the product of run i of `a` with run j of `b`.
KERNLET_INLINE Ints dot_pairs(Ints sums, Ints a, Ints b) {
  __asm__("smmla %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(a), "w"(b));
  return sums;
}
#endif

}  // namespace kernlet::KERNLET_TARGET::native
