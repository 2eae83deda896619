#pragma once

// Single registers, for loops whose tiles are counted in them. Their width differs between targets,
// so a sum across lanes does not keep its bits.

#include <cstddef>
#include <utility>

#include "core/arithmetic.h"
#include "kernlet/half.h"
#include "simd/native.h"

namespace kernlet::KERNLET_TARGET {

// Half types are widened to f32.
KERNLET_INLINE native::Floats load_register(const float* from) {
  return native::load_as<native::Floats>(from);
}
KERNLET_INLINE native::Floats load_register(const Float16* from) { return native::load_f16(from); }
KERNLET_INLINE native::Floats load_register(const BFloat16* from) { return native::load_bf16(from); }
KERNLET_INLINE native::Doubles load_register(const double* from) {
  return native::load_as<native::Doubles>(from);
}
KERNLET_INLINE native::Words load_register(const uint32_t* from) {
  return native::load_as<native::Words>(from);
}
KERNLET_INLINE native::Ints load_register(const int32_t* from) { return native::load_as<native::Ints>(from); }
KERNLET_INLINE native::Longs load_register(const int64_t* from) {
  return native::load_as<native::Longs>(from);
}

KERNLET_INLINE void store_register(float* to, native::Floats values) { native::store_as(to, values); }
KERNLET_INLINE void store_register(Float16* to, native::Floats values) { native::store_f16(to, values); }
KERNLET_INLINE void store_register(BFloat16* to, native::Floats values) {
  const auto bits = native::Words(values);
  const native::Words nearest_even = (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
  const auto is_nan = native::Ints(bits & 0x7fffffff) > 0x7f800000;
  native::store_u16(to, native::Ints(is_nan ? (bits >> 16) | 0x40 : nearest_even));
}
KERNLET_INLINE void store_register(double* to, native::Doubles values) { native::store_as(to, values); }
KERNLET_INLINE void store_register(uint32_t* to, native::Words values) { native::store_as(to, values); }
KERNLET_INLINE void store_register(int32_t* to, native::Ints values) { native::store_as(to, values); }
KERNLET_INLINE void store_register(int64_t* to, native::Longs values) { native::store_as(to, values); }

template <class T>
using Register = decltype(load_register(static_cast<const T*>(nullptr)));

template <class T>
inline constexpr int kRegisterLanes = sizeof(T) == 8 ? native::kWidth / 2 : native::kWidth;

// Up to a register of bytes, then zeros.
KERNLET_INLINE native::Ints load_bytes(const void* from, int64_t count) {
  if (count >= native::kBytes) return native::load_as<native::Ints>(from);
  return native::load_first(from, static_cast<int>(count));
}

KERNLET_INLINE void store_bytes(void* to, native::Ints values, int64_t count) {
  if (count >= native::kBytes) return native::store_as(to, values);
  native::store_first(to, values, static_cast<int>(count));
}

// A register full of one element of `size` bytes.
KERNLET_INLINE native::Ints splat_element(const void* from, int64_t size) {
  if (size == 4) return native::splat(native::load_as<int32_t>(from));
  if (size == 8) return native::Ints(native::Longs{} + native::load_as<int64_t>(from));
  return native::splat(static_cast<int32_t>(size == 2 ? native::load_as<uint16_t>(from) * 0x10001U
                                                      : native::load_as<uint8_t>(from) * 0x1010101U));
}

// Up to a register of kSize-byte elements, `stride` elements apart, then zeros.
template <int kSize>
KERNLET_INLINE native::Ints load_elements(const std::byte* from, int64_t stride, int64_t count) {
  if (stride == 1) return load_bytes(from, count * kSize);
  std::byte gathered[native::kBytes] = {};
  for (int64_t i = 0; i < smaller(count, native::kBytes / kSize); ++i)
    __builtin_memcpy(gathered + i * kSize, from + i * stride * kSize, kSize);
  return native::load_as<native::Ints>(gathered);
}

KERNLET_INLINE native::Floats splat_register(float value) { return native::splat(value); }
KERNLET_INLINE native::Doubles splat_register(double value) { return native::splat(value); }
KERNLET_INLINE native::Words splat_register(uint32_t value) {
  return native::Words(native::splat(static_cast<int32_t>(value)));
}

// These two touch only the first `count` elements, which may be more than a register holds.
template <class T>
KERNLET_INLINE Register<T> load_register(const T* from, int64_t count) {
  if (count >= kRegisterLanes<T>) return load_register(from);
  const native::Ints bytes = native::load_first(from, static_cast<int>(count * sizeof(T)));
  return load_register(reinterpret_cast<const T*>(&bytes));
}

template <class T>
KERNLET_INLINE void store_register(T* to, Register<T> values, int64_t count) {
  if (count >= kRegisterLanes<T>) return store_register(to, values);
  native::Ints bytes{};
  store_register(reinterpret_cast<T*>(&bytes), values);
  native::store_first(to, bytes, static_cast<int>(count * sizeof(T)));
}

// The same for elements `stride` apart.
template <class T>
KERNLET_INLINE Register<T> load_strided(const T* from, int64_t stride, int64_t count) {
  if (stride == 1) return load_register(from, count);
  const native::Ints gathered = load_elements<sizeof(T)>(reinterpret_cast<const std::byte*>(from), stride,
                                                         smaller(count, kRegisterLanes<T>));
  return load_register(reinterpret_cast<const T*>(&gathered));
}

template <class T>
KERNLET_INLINE void store_strided(T* to, int64_t stride, Register<T> values, int64_t count) {
  if (stride == 1) return store_register(to, values, count);
  T scattered[kRegisterLanes<T>];
  store_register(scattered, values);
  for (int64_t lane = 0; lane < smaller(count, kRegisterLanes<T>); ++lane)
    to[lane * stride] = scattered[lane];
}

// A piece is 16 bytes of a register: zips work within each, and so are cheap at any width.
inline constexpr int kPieces = native::kBytes / 16;

// Piece p comes from `stride` * p bytes after `first`.
KERNLET_INLINE native::Ints load_spaced_pieces(const void* first, int64_t stride) {
  const void* pieces[kPieces];
  KERNLET_UNROLL
  for (int p = 0; p < kPieces; ++p) pieces[p] = static_cast<const char*>(first) + p * stride;
  return native::load_pieces(pieces);
}

// Interleaves kCount (2 or 4) registers of kSize-byte elements, piece by piece. Where kCount elements
// fill a piece, that transposes each square of them.
template <int kSize, int kCount>
KERNLET_INLINE void interleave(native::Ints (&v)[kCount]) {
  const native::Ints low = native::zip<kSize, 0>(v[0], v[1]), high = native::zip<kSize, 1>(v[0], v[1]);
  if constexpr (kCount == 2) {
    v[0] = low;
    v[1] = high;
  } else {
    const native::Ints next_low = native::zip<kSize, 0>(v[2], v[3]),
                       next_high = native::zip<kSize, 1>(v[2], v[3]);
    v[0] = native::zip<2 * kSize, 0>(low, next_low);
    v[1] = native::zip<2 * kSize, 1>(low, next_low);
    v[2] = native::zip<2 * kSize, 0>(high, next_high);
    v[3] = native::zip<2 * kSize, 1>(high, next_high);
  }
}

// The even lanes of two registers, or the odd ones.
template <int kFirst, class R, int... kLane>
KERNLET_INLINE R every_other(R a, R b, std::integer_sequence<int, kLane...>) {
  return __builtin_shufflevector(a, b, (2 * kLane + kFirst)...);
}

// Alternates the pieces of the low halves of two registers, or of the high ones.
template <int kHalf, int... kLane>
KERNLET_INLINE native::Ints zip_pieces(native::Ints a, native::Ints b, std::integer_sequence<int, kLane...>) {
  return __builtin_shufflevector(
      a, b, (kLane / 4 % 2 * native::kWidth + kHalf * native::kWidth / 2 + kLane / 8 * 4 + kLane % 4)...);
}

// After interleave(), register i holds pieces i, i + kCount, ... of the whole. This puts them in order.
template <int kCount>
KERNLET_INLINE void order_pieces(native::Ints (&v)[kCount]) {
  native::Ints scattered[kCount];
  // With four pieces, shuffles take a third of the instructions that moving each one does.
  if constexpr (kPieces == 4) {
    constexpr std::make_integer_sequence<int, native::kWidth> kAll;
    KERNLET_UNROLL
    for (int round = 0; round < kCount / 2; ++round) {
      __builtin_memcpy(scattered, v, sizeof scattered);
      KERNLET_UNROLL
      for (int i = 0; i < kCount / 2; ++i) {
        v[2 * i] = zip_pieces<0>(scattered[i], scattered[i + kCount / 2], kAll);
        v[2 * i + 1] = zip_pieces<1>(scattered[i], scattered[i + kCount / 2], kAll);
      }
    }
    return;
  }
  __builtin_memcpy(scattered, v, sizeof scattered);
  KERNLET_UNROLL
  for (int i = 0; i < kCount; ++i) {
    const void* pieces[kPieces];
    KERNLET_UNROLL
    for (int p = 0; p < kPieces; ++p) {
      const int wanted = i * kPieces + p;
      pieces[p] = reinterpret_cast<const char*>(&scattered[wanted % kCount]) + 16 * (wanted / kCount);
    }
    v[i] = native::load_pieces(pieces);
  }
}

}  // namespace kernlet::KERNLET_TARGET
