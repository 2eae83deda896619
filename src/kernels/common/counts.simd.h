#pragma once

#include "simd/native.h"

namespace kernlet::KERNLET_TARGET {

// Calls body.operator()<count>() for a count from 1 to kMost that is known only at run time.
template <int kMost, class Body>
KERNLET_INLINE void with_constant(int64_t count, Body body) {
  if constexpr (kMost > 1) {
    if (count < kMost) return with_constant<kMost - 1>(count, body);
  }
  body.template operator()<kMost>();
}

}  // namespace kernlet::KERNLET_TARGET
