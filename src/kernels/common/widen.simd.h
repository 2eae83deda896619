#pragma once

#include "kernels/common/row_access.simd.h"

namespace kernlet::KERNLET_TARGET {

// A row as f32, or zeros for an absent one. `to` has room for whole vectors.
inline void widen_row(const Row& from, int64_t length, float* to) {
  for_each_vector(length, [&](int64_t first, int count) KERNLET_LAMBDA_INLINE {
    store(to + first, from.data == nullptr ? splat(0.0F) : AnyAccess::read(from, first, count));
  });
}

// The way back. An absent row takes nothing.
inline void narrow_row(const float* from, int64_t length, const Row& to) {
  if (to.data == nullptr) return;
  for_each_vector(length, [&](int64_t first, int count) KERNLET_LAMBDA_INLINE {
    AnyAccess::write(to, first, count, load(from + first));
  });
}

}  // namespace kernlet::KERNLET_TARGET
