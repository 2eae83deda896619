#include "kernels/attention/reference.h"

#include <algorithm>

#include "kernels/linear/reference.h"
#include "kernels/norm/reference.h"

namespace kernlet::reference {

Numbers as_cached(const Numbers& x, const KvShape& shape) {
  if (shape.type == KvType::int8) return round_to_int8(x, shape.head_dim);
  Numbers kept = x;
  if (shape.type == KvType::f16) {
    for (double& value : kept) value = to_float(to_float16(static_cast<float>(value)));
  }
  return kept;
}

Numbers cached_attention(const Numbers& queries, const Numbers& keys, const Numbers& values,
                         const KvShape& shape, int64_t query_heads, double scale, int64_t window) {
  const int64_t dim = shape.head_dim;
  const int64_t tokens = std::ssize(queries) / (query_heads * dim),
                length = std::ssize(keys) / (shape.heads * dim);
  Numbers out(queries.size());
  for (int64_t token = 0; token < tokens; ++token) {
    const int64_t last = length - tokens + token, first = std::max<int64_t>(0, last - window + 1);
    for (int64_t head = 0; head < query_heads; ++head) {
      const int64_t query = (token * query_heads + head) * dim;
      const auto cached = [&](int64_t key) {
        return (key * shape.heads + head / (query_heads / shape.heads)) * dim;
      };

      Numbers scores(last - first + 1);
      for (int64_t key = first; key <= last; ++key) {
        for (int64_t i = 0; i < dim; ++i)
          scores[key - first] += scale * queries[query + i] * keys[cached(key) + i];
      }
      const Numbers weights = softmax(scores, scores.size());
      for (int64_t key = first; key <= last; ++key) {
        for (int64_t i = 0; i < dim; ++i) out[query + i] += weights[key - first] * values[cached(key) + i];
      }
    }
  }
  return out;
}

}  // namespace kernlet::reference
