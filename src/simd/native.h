#pragma once

// One register of the target being compiled, and the primitives that each instruction set writes
// for itself. docs/architecture.md lists what such a header must define.

#include <cstdint>

#define KERNLET_INLINE [[gnu::always_inline]] inline
#define KERNLET_LAMBDA_INLINE __attribute__((always_inline))
// GCC keeps an array in registers only if every loop over it is gone. Sanitized builds do without:
// UBSan's checks in a loop's condition make GCC reject the pragma.
#if defined(KERNLET_SANITIZED)
#define KERNLET_UNROLL
#else
#define KERNLET_UNROLL _Pragma("GCC unroll 16")
#endif

namespace kernlet::KERNLET_TARGET::native {

using Floats = float __attribute__((vector_size(KERNLET_REGISTER_BYTES)));
using Ints = int32_t __attribute__((vector_size(KERNLET_REGISTER_BYTES)));
using Words = uint32_t __attribute__((vector_size(KERNLET_REGISTER_BYTES)));

inline constexpr int kWidth = KERNLET_REGISTER_BYTES / 4;

template <class T>
KERNLET_INLINE T load_as(const void* from) {
  T value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
KERNLET_INLINE void store_as(void* to, T value) {
  __builtin_memcpy(to, &value, sizeof value);
}

// Emits nothing, but makes the compiler forget what it knows about a register.
template <class Register>
KERNLET_INLINE void conceal([[maybe_unused]] Register& value) {
#if defined(__x86_64__)
  __asm__ volatile("" : "+v"(value));
#endif
}

}  // namespace kernlet::KERNLET_TARGET::native

#include KERNLET_SIMD_HEADER
