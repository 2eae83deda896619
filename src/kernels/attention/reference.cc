#include "kernels/attention/reference.h"

#include <algorithm>
#include <cmath>

#include "kernels/linear/reference.h"
#include "kernels/reduce/reference.h"

namespace kernlet::reference {

Numbers attention(const ConstView& q, const ConstView& k, const ConstView& v,
                  const AttentionOptions& options) {
  const int64_t heads = q.shape[1], queries = q.shape[2], dim = q.shape[3], keys = k.shape[2],
                width = v.shape[3];
  const Numbers qs = numbers_of(q), ks = numbers_of(k), vs = numbers_of(v),
                lengths = numbers_of(options.lengths);
  const Numbers mask = numbers_of(options.mask, {q.shape[0], heads, queries, keys});
  const double scale = options.scale ? *options.scale : 1 / std::sqrt(dim), cap = options.softcap;
  Numbers out(q.shape[0] * heads * queries * width);
  for (int64_t row = 0; row < q.shape[0] * heads * queries; ++row) {
    const int64_t length = lengths.empty() ? keys : static_cast<int64_t>(lengths[row / queries / heads]);
    const int64_t first_key = row / queries / (heads / k.shape[1]) * keys,
                  own = row % queries + options.causal_offset.value_or(length - queries);
    std::vector<int64_t> seen;
    Numbers scores;
    for (int64_t key = 0; key < length; ++key) {
      double bias = mask.empty() ? 0 : mask[row * keys + key], score = 0;
      if (options.mask.dtype == DType::boolean) bias = bias != 0 ? 0 : -HUGE_VAL;
      if (bias == -HUGE_VAL || ((options.causal || options.window) && key > own)) continue;
      if (options.window && key <= own - *options.window) continue;
      for (int64_t i = 0; i < dim; ++i) score += scale * qs[row * dim + i] * ks[(first_key + key) * dim + i];
      seen.push_back(first_key + key);
      scores.push_back((cap == 0 ? score : cap * std::tanh(score / cap)) + bias);
    }
    const Numbers weights = softmax(scores, scores.size(), 1);
    for (size_t each = 0; each < seen.size(); ++each) {
      for (int64_t i = 0; i < width; ++i) out[row * width + i] += weights[each] * vs[seen[each] * width + i];
    }
  }
  return out;
}

Numbers as_cached(const Numbers& x, const KvShape& shape) {
  if (shape.kv == KvType::int8) return round_to_int8(x, shape.head_dim);
  Numbers kept = x;
  if (shape.kv == KvType::f16) {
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
      const Numbers weights = softmax(scores, scores.size(), 1);
      for (int64_t key = first; key <= last; ++key) {
        for (int64_t i = 0; i < dim; ++i) out[query + i] += weights[key - first] * values[cached(key) + i];
      }
    }
  }
  return out;
}

}  // namespace kernlet::reference
