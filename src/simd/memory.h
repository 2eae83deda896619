#pragma once

// Loads and stores of 16 lanes, at any alignment.

#include "simd/register.h"
#include "simd/vector.h"

namespace kernlet::KERNLET_TARGET {

// Where part p starts in an array of `size`-byte elements.
KERNLET_INLINE const void* part_at(const void* array, int p, int size) {
  return static_cast<const char*>(array) + int64_t{p} * native::kWidth * size;
}
KERNLET_INLINE void* part_at(void* array, int p, int size) {
  return static_cast<char*>(array) + int64_t{p} * native::kWidth * size;
}

KERNLET_INLINE I32 load_words(const void* from) {
  KERNLET_BY_PARTS(I32, load_as<native::Ints>(part_at(from, p, 4)));
}
KERNLET_INLINE I32 load_i8(const void* from) { KERNLET_BY_PARTS(I32, native::load_i8(part_at(from, p, 1))); }
KERNLET_INLINE I32 load_u16(const void* from) {
  KERNLET_BY_PARTS(I32, native::load_u16(part_at(from, p, 2)));
}

// 16 bytes from each of four places.
KERNLET_INLINE I32 load_quarters(const void* a, const void* b, const void* c, const void* d) {
  const void* const quarters[] = {a, b, c, d};
  KERNLET_BY_PARTS(I32, native::load_pieces(quarters + p * 4 / kParts));
}

// What holds 16 of float, Float16 or BFloat16, or 8 of double.
template <class T>
using VectorOf = Vector<Register<T>>;

template <class T>
KERNLET_INLINE VectorOf<T> load(const T* from) {
  KERNLET_BY_PARTS(VectorOf<T>, load_register(from + p * kRegisterLanes<T>));
}
KERNLET_INLINE F32 load(const int8_t* from) { return to_f32(load_i8(from)); }

KERNLET_INLINE void store_words(void* to, I32 values) {
  KERNLET_UNROLL
  for (int p = 0; p < kParts; ++p) store_as(part_at(to, p, 4), values.part[p]);
}

// For values from -128 to 127.
KERNLET_INLINE void store_i8(void* to, I32 values) {
  KERNLET_UNROLL
  for (int p = 0; p < kParts; ++p) native::store_i8(part_at(to, p, 1), values.part[p]);
}

template <class T>
KERNLET_INLINE void store(T* to, VectorOf<T> values) {
  KERNLET_UNROLL
  for (int p = 0; p < kParts; ++p) store_register(to + p * kRegisterLanes<T>, values.part[p]);
}

// These two touch only the first `count` elements. Missing lanes read as zero.
template <class T>
KERNLET_INLINE VectorOf<T> load(const T* from, int count) {
  constexpr int kWidth = kRegisterLanes<T>;
  KERNLET_BY_PARTS(VectorOf<T>, p == 0 || count > p * kWidth
                                    ? load_register(from + p * kWidth, count - p * kWidth)
                                    : Register<T>{});
}

template <class T>
KERNLET_INLINE void store(T* to, VectorOf<T> values, int count) {
  constexpr int kWidth = kRegisterLanes<T>;
  KERNLET_UNROLL
  for (int p = 0; p < kParts; ++p) {
    if (p == 0 || count > p * kWidth) store_register(to + p * kWidth, values.part[p], count - p * kWidth);
  }
}

KERNLET_INLINE I32 lane_indices() {
  static constexpr int32_t kIndices[kLanes] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return load_words(kIndices);
}

// Lanes from `count` on become `fill`.
KERNLET_INLINE F32 keep_first(int count, F32 values, float fill) {
  return if_less(lane_indices(), splat(count), values, splat(fill));
}

KERNLET_INLINE F64 keep_first(int count, F64 values, double fill) {
  static constexpr double kIndices[] = {0, 1, 2, 3, 4, 5, 6, 7};
  return if_less(load(kIndices), splat(static_cast<double>(count)), values, splat(fill));
}

// Each number four times over.
KERNLET_INLINE I32 splat_quarters(int32_t a, int32_t b, int32_t c, int32_t d) {
  const I32 lane = lane_indices();
  return if_less(lane, splat(8), if_less(lane, splat(4), splat(a), splat(b)),
                 if_less(lane, splat(12), splat(c), splat(d)));
}

KERNLET_INLINE void prefetch(const void* base, int64_t offset) {
  // Through an integer, since the address may lie past the end of the array.
  __builtin_prefetch(
      reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(base) + offset));  // NOLINT(*-int-to-ptr)
  // Holds it in place, or GCC hoists all of a loop's prefetches to the top.
  __asm__ volatile("" ::: "memory");
}

// For what is wanted too much later to wait in L1.
KERNLET_INLINE void prefetch_to_l2(const void* base, int64_t offset) {
  // NOLINTNEXTLINE(*-int-to-ptr)
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(base) + offset), 0, 2);
}

}  // namespace kernlet::KERNLET_TARGET
