#pragma once

// What AVX2 and AVX-512 spell alike.

#include "simd/native.h"

namespace kernlet::KERNLET_TARGET::native {

inline constexpr bool kFusesFma = true;

// fma() for a tile's sums. Given the choice of which operand to overwrite, g++ 12 shuffles and spills them.
KERNLET_INLINE Floats add_product(Floats sum, Floats a, Floats b) {
  __asm__("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  return sum;
}
KERNLET_INLINE Doubles add_product(Doubles sum, Doubles a, Doubles b) {
  __asm__("vfmadd231pd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  return sum;
}

}  // namespace kernlet::KERNLET_TARGET::native
