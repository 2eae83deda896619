#pragma once

#include "kernels/attention/loops.h"
#include "kernels/common/row_access.simd.h"
#include "kernels/quant/quantize.simd.h"

namespace kernlet::KERNLET_TARGET {

template <class T>
inline constexpr bool kIsScaled = sizeof(T) == 1;

// Calls put(first, count, elements) with each 16 elements of `row` as the cache stores them.
template <class T, class Put>
KERNLET_INLINE void convert_for_cache(Row row, int64_t dim, float* scales, int64_t position, Put put) {
  float inverse = 1;
  if constexpr (kIsScaled<T>) {
    I32 bits = splat(0);
    for (int64_t first = 0; first < dim; first += kLanes) {
      bits = max(bits, magnitude_bits(AnyAccess::read(row, first, lanes_left(first, dim))));
    }
    scales[position] = int8_scale(__builtin_bit_cast(float, reduce_max(bits)));
    inverse = reciprocal_or_zero(scales[position]);
  }
  for (int64_t first = 0; first < dim; first += kLanes) {
    const F32 values = AnyAccess::read(row, first, lanes_left(first, dim));
    T elements[kLanes];
    if constexpr (kIsScaled<T>) {
      store_i8(elements, round_to_int(values * inverse));
    } else {
      store(elements, values);
    }
    put(first, lanes_left(first, dim), elements);
  }
}

template <class T>
void append(const CacheHead& head, int64_t position, Row key, Row value) {
  T* key_lane = static_cast<T*>(head.keys) + position / kLanes * kLanes * head.dim + position % kLanes;
  convert_for_cache<T>(key, head.dim, head.key_scales, position,
                       [&](int64_t first, int count, const T* elements) {
                         for (int i = 0; i < count; ++i) key_lane[(first + i) * kLanes] = elements[i];
                       });
  T* value_row = static_cast<T*>(head.values) + position * head.padded_dim;
  convert_for_cache<T>(value, head.dim, head.value_scales, position,
                       [&](int64_t first, int, const T* elements) {
                         __builtin_memcpy(value_row + first, elements, kLanes * sizeof(T));
                       });
}

}  // namespace kernlet::KERNLET_TARGET
