#pragma once

#include "kernels/attention/loops.h"
#include "kernlet/attention.h"

namespace kernlet {

inline constexpr int64_t kMaxCacheCapacity = int64_t{1} << 28;

constexpr int64_t element_bytes(KvType type) { return type == KvType::f32 ? 4 : type == KvType::f16 ? 2 : 1; }

// The library's own way in to a cache's memory.
class CacheAccess {
 public:
  static CacheHead head(const KvCache& cache, int64_t index);
};

void require_valid(const KvShape& shape);

}  // namespace kernlet
