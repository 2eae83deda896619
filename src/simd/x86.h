#pragma once

// What AVX2 and AVX-512 spell alike.

#include "simd/native.h"

namespace kernlet::KERNLET_TARGET::native {

inline constexpr bool kFusesFma = true;
inline constexpr bool kHasShortDot = true;
inline constexpr bool kByteDotIsSigned = false;

// fma() for a tile's sums. Given the choice of which operand to overwrite, g++ 12 shuffles and spills them.
KERNLET_INLINE Floats add_product(Floats sum, Floats a, Floats b) {
  __asm__("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  return sum;
}
KERNLET_INLINE Doubles add_product(Doubles sum, Doubles a, Doubles b) {
  __asm__("vfmadd231pd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  return sum;
}

// The same for sum number `slot` of a tile, which has to fold to a constant. With 16 registers, g++ 12 still
// moves the sums about in an unrolled loop, which adds a third to its instructions, unless each is told its
// register.
#define KERNLET_ADD_IN(Type, instruction, number)                     \
  if (slot + 4 == (number)) {                                         \
    register Type held __asm__("ymm" #number) = sum;                  \
    __asm__(instruction " %2, %1, %0" : "+x"(held) : "x"(a), "x"(b)); \
    return held;                                                      \
  }
#if KERNLET_REGISTER_BYTES == 32
// clang-format off
#define KERNLET_ADD_IN_SLOT(...)                                                                  \
  KERNLET_ADD_IN(__VA_ARGS__, 4) KERNLET_ADD_IN(__VA_ARGS__, 5) KERNLET_ADD_IN(__VA_ARGS__, 6)    \
  KERNLET_ADD_IN(__VA_ARGS__, 7) KERNLET_ADD_IN(__VA_ARGS__, 8) KERNLET_ADD_IN(__VA_ARGS__, 9)    \
  KERNLET_ADD_IN(__VA_ARGS__, 10) KERNLET_ADD_IN(__VA_ARGS__, 11) KERNLET_ADD_IN(__VA_ARGS__, 12) \
  KERNLET_ADD_IN(__VA_ARGS__, 13) KERNLET_ADD_IN(__VA_ARGS__, 14) KERNLET_ADD_IN(__VA_ARGS__, 15)
// clang-format on
#else
#define KERNLET_ADD_IN_SLOT(...)
#endif

KERNLET_INLINE Floats add_product(Floats sum, Floats a, Floats b, [[maybe_unused]] int slot) {
  KERNLET_ADD_IN_SLOT(Floats, "vfmadd231ps")
  return add_product(sum, a, b);
}
KERNLET_INLINE Doubles add_product(Doubles sum, Doubles a, Doubles b, [[maybe_unused]] int slot) {
  KERNLET_ADD_IN_SLOT(Doubles, "vfmadd231pd")
  return add_product(sum, a, b);
}

#undef KERNLET_ADD_IN_SLOT
#undef KERNLET_ADD_IN

// vpdpbusd wants one side unsigned, so signed codes are raised by 128 and the seed takes it back.
template <class UnsignedDot>
struct RaisedDot : UnsignedDot {
  static constexpr int kOffset = 128;
  KERNLET_INLINE static Ints prepare(Ints codes) { return Ints(Words(codes) ^ 0x80808080U); }
};

}  // namespace kernlet::KERNLET_TARGET::native
