#include <cmath>

#include "core/require.h"
#include "kernels/attention/reference.h"
#include "kernels/registry/registry.h"

namespace kernlet {
namespace {

Trial attention_trial(Inputs& inputs, KvType type) {
  const int64_t tokens = inputs.m(inputs.one_in(2) ? 1 : inputs.between(2, 40)),
                length = tokens + inputs.n(inputs.between(0, 400));
  const int64_t dim = inputs.unless_timed(inputs.one_in(2) ? 64 : inputs.between(1, 130), 128);
  const KvShape shape{inputs.k(inputs.between(1, 3) * 4 * dim, 4 * dim) / (4 * dim), dim,
                      length + inputs.between(0, 1), type};
  const int64_t heads = shape.heads * inputs.unless_timed(inputs.between(1, 7), 4);
  const int64_t window = inputs.one_in(3) ? inputs.between(1, 200) : length;

  const View queries = inputs.gaussian({tokens, heads, dim}, 2);
  const View keys = inputs.gaussian({length, shape.heads, dim});
  const View values = inputs.gaussian({length, shape.heads, dim});
  const View out = inputs.output(queries.shape);
  const auto storage = inputs.bytes(KvCache::storage_bytes(shape));
  const Workspace workspace = inputs.bytes(cached_attention_workspace_bytes(shape, heads, inputs.threads()));
  return {[=](Executor& executor) {
            KvCache cache(shape, storage);
            cache.append(keys, values, executor);
            cached_attention(queries, cache, {{}, window}, out, workspace, executor);
          },
          [=] { return numbers_of(out); },
          [=] {
            return reference::cached_attention(
                numbers_of(queries), reference::as_cached(numbers_of(keys), shape),
                reference::as_cached(numbers_of(values), shape), shape, heads, 1 / std::sqrt(dim), window);
          }};
}

}  // namespace

void list_attention_kernels(KernelList& kernels) {
  for (const KvType type : {KvType::f32, KvType::f16, KvType::int8}) {
    kernels.push_back({concat("cached_attention/", name(type)), 1e-5,
                       [=](Inputs& inputs) { return attention_trial(inputs, type); }});
  }
}

}  // namespace kernlet
