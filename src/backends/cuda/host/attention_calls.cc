// RoPE and attention in calls.h.

#include <cmath>

#include "backends/cuda/host/round_trip.h"
#include "kernels/attention/arguments.h"
#include "kernels/rope/table.h"

namespace kernlet::cuda {
namespace {

// Their numbers go to the device as floats.
constexpr int64_t kMaxKeys = int64_t{1} << 24;

// The first key and the end of the keys, for each sequence and query.
std::vector<float> seen_keys(int64_t batch, int64_t queries, int64_t keys, const AttentionOptions& options) {
  // Further than this changes nothing, and could overflow.
  constexpr int64_t kFar = int64_t{1} << 61;
  std::vector<float> seen;
  for (int64_t sequence = 0; sequence < batch; ++sequence) {
    const int64_t length = valid_keys(options.lengths, sequence, keys),
                  offset = std::clamp(options.causal_offset.value_or(length - queries), -kFar, kFar);
    for (int64_t query = 0; query < queries; ++query) {
      const int64_t end = options.causal || options.window ? query + offset + 1 : length;
      for (const int64_t bound : {options.window ? end - smaller(*options.window, kFar) : 0, end})
        seen.push_back(static_cast<float>(std::clamp<int64_t>(bound, 0, length)));
    }
  }
  return seen;
}

// [tokens, heads, dim] as [1, heads, tokens, dim].
template <class Void>
BasicView<Void> by_heads(const char* argument, const BasicView<Void>& view) {
  require_valid("cached_attention", argument, view);
  require(view.rank() == 3, "cached_attention: ", argument, " has shape ", view.shape,
          "; expected [tokens, heads, head_dim]");
  return {view.data,
          view.dtype,
          {1, view.shape[1], view.shape[0], view.shape[2]},
          {0, view.strides[1], view.strides[0], view.strides[2]}};
}

}  // namespace

void rope(const ConstView& x, std::span<const double> frequencies, int64_t position, RopePairing pairing,
          const View& out) {
  check_rope(x, position, frequencies, out);
  const int64_t tokens = x.shape[0], width = rope_table_floats(x.shape[2]);
  std::vector<float> tables(tokens * width);
  for (int64_t token = 0; token < tokens; ++token)
    fill_rope_table(position + token, frequencies, pairing, tables.data() + token * width);
  const RoundTrip trip;
  const std::vector<float> values = floats_of(x, x.shape);
  const Dims shape{tokens, x.shape[1] * x.shape[2]};
  const Buffer result = trip.room_for(shape);
  trip->rotate(trip.in({values.data(), shape}), trip.in({tables.data(), {tokens, width}}), pairing, result);
  trip.out(result, out);
}

void attention(const ConstView& q, const ConstView& k, const ConstView& v, const AttentionOptions& options,
               const View& out) {
  check_attention(q, k, v, options, out);
  const int64_t batch = q.shape[0], queries = q.shape[2], keys = k.shape[2];
  require(keys <= kMaxKeys && q.shape[3] > 0, "attention: k has shape ", k.shape, "; expected at most ",
          kMaxKeys, " keys, with a width of 1 or more");
  const RoundTrip trip;
  if (out.shape.product() == 0) return;

  std::vector<float> mask = floats_of(options.mask, options.mask.shape);
  if (options.mask.dtype == DType::boolean) {
    for (float& value : mask) value = value != 0 ? 0 : -INFINITY;
  }
  Dims mask_strides = q.shape;
  for (int axis = 0; axis < 4; ++axis)
    mask_strides[axis] = broadcast_stride({mask.data(), options.mask.shape}, axis, 4);
  const std::vector<float> seen = seen_keys(batch, queries, keys, options);
  const Buffer result = trip.room_for(out.shape);
  trip->attend({trip.in(q), trip.in(k), trip.in(v), trip.in({seen.data(), {batch * queries, 2}}),
                trip->constant(mask), mask_strides, batch, q.shape[1], k.shape[1],
                options.scale.value_or(static_cast<float>(1 / std::sqrt(q.shape[3]))), options.softcap},
               result);
  trip.out(result, out);
}

void cached_attention(const ConstView& queries, const ConstView& keys, const ConstView& values,
                      const CachedAttentionOptions& options, const View& out) {
  const ConstView q = by_heads("queries", queries), k = by_heads("keys", keys);
  require(q.shape[2] <= k.shape[2], "cached_attention: ", q.shape[2], " queries; expected at most the ",
          k.shape[2], " tokens that the keys have");
  cuda::attention(q, k, by_heads("values", values),
                  {.causal = true, .scale = options.scale, .window = options.window}, by_heads("out", out));
}

}  // namespace kernlet::cuda
