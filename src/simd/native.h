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
using Doubles = double __attribute__((vector_size(KERNLET_REGISTER_BYTES)));
using Ints = int32_t __attribute__((vector_size(KERNLET_REGISTER_BYTES)));
using Words = uint32_t __attribute__((vector_size(KERNLET_REGISTER_BYTES)));
using Longs = int64_t __attribute__((vector_size(KERNLET_REGISTER_BYTES)));
using UnsignedLongs = uint64_t __attribute__((vector_size(KERNLET_REGISTER_BYTES)));

using Bytes = uint8_t __attribute__((vector_size(KERNLET_REGISTER_BYTES)));
using Shorts = int16_t __attribute__((vector_size(KERNLET_REGISTER_BYTES)));
using UnsignedShorts = uint16_t __attribute__((vector_size(KERNLET_REGISTER_BYTES)));

inline constexpr int kBytes = KERNLET_REGISTER_BYTES;
inline constexpr int kWidth = kBytes / 4;

// In x86's numbering. `nearest` takes ties to even.
enum class Rounding : uint8_t { nearest, down, up };

#if defined(__aarch64__)
// g++ 12 takes a copy of 16 bytes for one of an integer, and passes a vector through two general registers.
template <class T>
struct [[gnu::packed, gnu::may_alias]] Unaligned {
  T value;
};

template <class T>
KERNLET_INLINE T load_as(const void* from) {
  return static_cast<const Unaligned<T>*>(from)->value;
}

template <class T>
KERNLET_INLINE void store_as(void* to, T value) {
  static_cast<Unaligned<T>*>(to)->value = value;
}
#else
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
#endif

// Emits nothing, but makes the compiler forget what it knows about a register.
template <class Register>
KERNLET_INLINE void conceal([[maybe_unused]] Register& value) {
#if defined(__x86_64__)
  __asm__ volatile("" : "+v"(value));
#elif defined(__aarch64__)
  __asm__ volatile("" : "+w"(value));
#endif
}

// The same for a pointer or a stride.
template <class T>
KERNLET_INLINE void conceal_address(T& address) {
  __asm__ volatile("" : "+r"(address));
}

// Each lane's two int8 at even places, or at odd ones, as int16.
KERNLET_INLINE Shorts even_bytes(Ints v) { return Shorts(UnsignedShorts(v) << 8) >> 8; }
KERNLET_INLINE Shorts odd_bytes(Ints v) { return Shorts(v) >> 8; }

// For targets without masks: the first `count` of 8 bytes, by two loads that may overlap. Little-endian.
KERNLET_INLINE uint64_t load_under_eight(const uint8_t* from, int count) {
  if (count >= 4)
    return load_as<uint32_t>(from) | uint64_t{load_as<uint32_t>(from + count - 4)} << 8 * (count - 4);
  if (count >= 2) return load_as<uint16_t>(from) | uint64_t{from[count - 1]} << 8 * (count - 1);
  return count == 1 ? from[0] : 0;
}

// The same for registers of 16 bytes.
KERNLET_INLINE Ints load_under_sixteen(const void* from, int count) {
  const auto* bytes = static_cast<const uint8_t*>(from);
  if (count < 8) return Ints(UnsignedLongs{load_under_eight(bytes, count), 0});
  return Ints(UnsignedLongs{load_as<uint64_t>(bytes), load_under_eight(bytes + 8, count - 8)});
}

// The same for writing part of a register: one store for each bit of `count`.
KERNLET_INLINE void store_by_halving(void* to, Ints values, int count) {
  int done = 0;
  KERNLET_UNROLL
  for (int bit = 4; bit >= 0; --bit) {
    if ((1 << bit) >= kBytes || (count >> bit & 1) == 0) continue;
    __builtin_memcpy(static_cast<char*>(to) + done, reinterpret_cast<const char*>(&values) + done, 1 << bit);
    done += 1 << bit;
  }
}

}  // namespace kernlet::KERNLET_TARGET::native

#include KERNLET_SIMD_HEADER

namespace kernlet::KERNLET_TARGET::native {

#if defined(KERNLET_HAS_BYTE_DOT)
inline constexpr bool kHasByteDot = true;
#else
inline constexpr bool kHasByteDot = false;
#endif

// Where an instruction takes a factor from one lane of a register, factor() leaves it there. Elsewhere it is
// a broadcast. Either goes to add_product(), or for four bytes to the byte dots.
#if defined(KERNLET_HAS_LANE_FACTORS)
inline constexpr bool kHasLaneFactors = true;
#else
inline constexpr bool kHasLaneFactors = false;
KERNLET_INLINE Floats factor(float value) { return splat(value); }
KERNLET_INLINE Doubles factor(double value) { return splat(value); }
KERNLET_INLINE Ints factor(uint32_t quad) { return splat(static_cast<int32_t>(quad)); }
#endif

// The `width` bits from bit `from` of each byte, moved to bit `to`.
KERNLET_INLINE Ints moved_bits(Ints bytes, int from, int width, int to) {
#if defined(KERNLET_HAS_BYTE_SHIFT)
  if (from + width == 8 && to == 0) return Ints(Bytes(bytes) >> from);
#endif
  const Words moved = from < to ? Words(bytes) << (to - from) : Words(bytes) >> (from - to);
  return Ints(moved) & splat(static_cast<int32_t>(((1U << width) - 1) * 0x01010101U << to));
}

}  // namespace kernlet::KERNLET_TARGET::native
