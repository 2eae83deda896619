#include "kernels/attention/trials.h"

#include <cmath>

#include "core/require.h"
#include "kernels/attention/reference.h"
#include "kernels/registry/registry.h"

namespace kernlet {

AttentionCall draw_attention(Inputs& inputs) {
  const int64_t batch = inputs.unless_timed(inputs.between(1, 2), 1),
                queries = inputs.m(inputs.between(1, inputs.one_in(2) ? 3 : 24));
  const int64_t keys = inputs.n(inputs.between(1, queries <= 3 ? 700 : 300));
  const int64_t dim =
      inputs.unless_timed(inputs.one_in(3) ? inputs.between(1, 70) : 16 * inputs.between(1, 4), 128);
  const int64_t width = inputs.one_in(2) ? inputs.between(1, 5) * (inputs.one_in(2) ? 16 : 13) : dim;
  const int64_t key_heads = inputs.k(inputs.between(1, 2) * dim, dim) / dim,
                heads = key_heads * inputs.unless_timed(inputs.between(1, 3), 1);
  const DType dtype = inputs.float_type();
  const View q = inputs.values({batch, heads, queries, dim}, dtype, 2),
             k = inputs.values({batch, key_heads, keys, dim}, inputs.mostly(dtype));
  const View v = inputs.values({batch, key_heads, keys, width}, inputs.mostly(dtype)),
             out = inputs.output({batch, heads, queries, width}, inputs.mostly(dtype));
  AttentionOptions options;
  if (inputs.one_in(2))
    options.mask = inputs.values(inputs.broadcasting_to({batch, heads, queries, keys}),
                                 inputs.one_in(2) ? DType::boolean : dtype);
  options.causal = inputs.one_in(2);
  if (options.causal && inputs.one_in(2)) options.causal_offset = inputs.between(-2, keys);
  if (inputs.one_in(4)) options.window = inputs.between(1, 200);
  if (inputs.one_in(4)) options.softcap = 3;
  if (inputs.one_in(3))
    options.lengths =
        inputs.values({batch}, DType::i64, static_cast<float>(keys) / 8, static_cast<float>(keys) / 2);
  return {q, k, v, options, out};
}

namespace {

Trial general_trial(Inputs& inputs) {
  const AttentionCall call = draw_attention(inputs);
  const int64_t dim = call.q.shape[3], width = call.v.shape[3];
  const Workspace workspace = inputs.bytes(attention_workspace_bytes(dim, width, inputs.threads()));
  return trial_into(
      call.out,
      [=](Executor& executor) {
        attention(call.q, call.k, call.v, call.options, call.out, workspace, executor);
      },
      [=] { return reference::attention(call.q, call.k, call.v, call.options); },
      2.0 * static_cast<double>(call.q.shape[0] * call.q.shape[1] * call.q.shape[2] * call.k.shape[2] *
                                (dim + width)));
}

Trial cached_trial(Inputs& inputs, KvType type) {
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
  kernels.push_back({"attention", 1e-5, general_trial, false});
  for (const KvType type : {KvType::f32, KvType::f16, KvType::int8}) {
    kernels.push_back({text_of("cached_attention/", name(type)), 1e-5,
                       [=](Inputs& inputs) { return cached_trial(inputs, type); }});
  }
}

}  // namespace kernlet
