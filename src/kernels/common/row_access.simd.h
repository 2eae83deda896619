#pragma once

// Vector access to rows of any type and stride. A loop is written once against these and
// instantiated twice: for dense f32 rows, and for all others.

#include "kernels/common/row.h"
#include "simd/memory.h"

namespace kernlet::KERNLET_TARGET {

// Up to 16 elements at any stride, through a buffer. Missing lanes read as zero.
template <class T>
[[gnu::noinline]] F32 gather(const T* from, int64_t stride, int count) {
  T buffer[kLanes] = {};
  for (int lane = 0; lane < count; ++lane) buffer[lane] = load_as<T>(from + lane * stride);
  return load(buffer);
}

template <class T>
[[gnu::noinline]] void scatter(T* to, int64_t stride, int count, F32 values) {
  T buffer[kLanes];
  store(buffer, values);
  for (int lane = 0; lane < count; ++lane) store_as(to + lane * stride, buffer[lane]);
}

template <class T>
KERNLET_INLINE F32 load_lanes(const void* row, int64_t stride, int64_t first, int count) {
  const T* from = static_cast<const T*>(row) + first * stride;
  return stride == 1 && count == kLanes ? load(from) : gather(from, stride, count);
}

template <class T>
KERNLET_INLINE void store_lanes(void* row, int64_t stride, int64_t first, int count, F32 values) {
  T* to = static_cast<T*>(row) + first * stride;
  if (stride == 1 && count == kLanes) return store(to, values);
  scatter(to, stride, count, values);
}

// Contiguous rows of one type.
template <class T>
struct TypedAccess {
  using Values = VectorOf<T>;
  static constexpr int kCount = sizeof(T) == 8 ? kLanes / 2 : kLanes;

  KERNLET_INLINE static Values read(const Row& row, int64_t first, int count) {
    const T* from = static_cast<const T*>(row.data) + first;
    return count == kCount ? load(from) : load(from, count);
  }
  KERNLET_INLINE static void write(const Row& row, int64_t first, int count, Values values) {
    T* to = static_cast<T*>(row.data) + first;
    return count == kCount ? store(to, values) : store(to, values, count);
  }
  KERNLET_INLINE static void fetch(const Row& row, int64_t first) {
    prefetch(row.data, first * int64_t{sizeof(T)});
  }
};

using DenseAccess = TypedAccess<float>;

struct AnyAccess {
  KERNLET_INLINE static F32 read(const Row& row, int64_t first, int count) {
    if (row.dtype == DType::f32) return load_lanes<float>(row.data, row.stride, first, count);
    if (row.dtype == DType::f16) return load_lanes<Float16>(row.data, row.stride, first, count);
    return load_lanes<BFloat16>(row.data, row.stride, first, count);
  }
  KERNLET_INLINE static void write(const Row& row, int64_t first, int count, F32 values) {
    if (row.dtype == DType::f32) return store_lanes<float>(row.data, row.stride, first, count, values);
    if (row.dtype == DType::f16) return store_lanes<Float16>(row.data, row.stride, first, count, values);
    store_lanes<BFloat16>(row.data, row.stride, first, count, values);
  }
  KERNLET_INLINE static void fetch(const Row&, int64_t) {}
};

// Calls loop(access) with the fastest access that suits all the rows.
template <class Loop, class... Rows>
KERNLET_INLINE void with_access(Loop loop, const Rows&... rows) {
  if (((rows.data == nullptr || (rows.dtype == DType::f32 && rows.stride == 1)) && ...))
    return loop(DenseAccess{});
  loop(AnyAccess{});
}

// Calls body(first, count) for each vector of a row; only the last can have count < kCount.
template <int kCount = kLanes, class Body>
KERNLET_INLINE void for_each_vector(int64_t length, Body body) {
  int64_t first = 0;
  for (; first + kCount <= length; first += kCount) body(first, kCount);
  // The remainder tells the compiler that the count is short.
  if (first < length) body(first, static_cast<int>(length & (kCount - 1)));
}

KERNLET_INLINE int lanes_left(int64_t first, int64_t length) {
  return static_cast<int>(smaller(kLanes, length - first));
}

}  // namespace kernlet::KERNLET_TARGET
