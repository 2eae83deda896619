#pragma once

#include "kernels/registry/inputs.h"
#include "kernlet/attention.h"

namespace kernlet::reference {

Numbers attention(const ConstView& q, const ConstView& k, const ConstView& v,
                  const AttentionOptions& options);

// Keys or values, [tokens, heads, head_dim], as a cache of this shape keeps them.
Numbers as_cached(const Numbers& x, const KvShape& shape);

// Queries are [tokens, query_heads, head_dim], and belong to the last of the keys' tokens.
Numbers cached_attention(const Numbers& queries, const Numbers& keys, const Numbers& values,
                         const KvShape& shape, int64_t query_heads, double scale, int64_t window);

}  // namespace kernlet::reference
