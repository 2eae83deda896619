#include "kernels/attention/loops.h"

#include "kernels/attention/dots.simd.h"
#include "kernels/attention/softmax.simd.h"
#include "kernels/common/row_passes.simd.h"

namespace kernlet {
namespace KERNLET_TARGET {
namespace {

// Calls loop(access) with the plane's own type if its rows are contiguous.
template <class Loop>
KERNLET_INLINE void with_float_access(const Matrix& plane, Loop loop) {
  if (plane.column_stride != 1) return loop(MixedAccess<float>{});
  if (plane.dtype == DType::f32) return loop(DenseAccess{});
  return plane.dtype == DType::f16 ? loop(TypedAccess<Float16>{}) : loop(TypedAccess<BFloat16>{});
}

void load_rows(const Matrix& from, int64_t rows, int64_t dim, float scale, float* to, int64_t spacing) {
  with_float_access(from, [&](auto access) KERNLET_LAMBDA_INLINE {
    RowCursor source(from, 0);
    for (int64_t row = 0; row < rows; ++row, next_rows(source)) {
      float* target = to + row * spacing * round_up(dim, kLanes);
      for_each_vector(dim, [&](int64_t first, int count) KERNLET_LAMBDA_INLINE {
        const F32 values = access.read(source, first, count) * scale;
        store(target + first, count == kLanes ? values : keep_first(count, values, 0));
      });
    }
  });
}

void clear(float* partials, int64_t rows, int64_t padded_dim) {
  __builtin_memset(partials, 0, rows * partial_floats(padded_dim) * sizeof(float));
  for (int64_t row = 0; row < rows; ++row)
    partials[row * partial_floats(padded_dim) + padded_dim + kLanes] = kLowestScore;
}

bool hides(const Row* masks, int64_t rows, int64_t first_key, int64_t count) {
  // The last rows are the likeliest to see a key.
  for (int64_t row = rows - 1; row >= 0; --row) {
    if (row > 0 && masks[row].data == masks[row - 1].data) continue;
    for (int64_t first = 0; first < count; first += kLanes) {
      const int lanes = lanes_left(first, count);
      if (shows_any(keep_first(lanes, read_mask(masks[row], first_key + first, lanes), -kInfinity)))
        return false;
    }
  }
  return true;
}

// Each step is taken for all the rows before the next, so that their latencies overlap.
template <bool kSeesAll>
[[gnu::noinline]] void turn_into_weights(const Chunk& chunk, TileState& state) {
  const int rows = state.tile->rows;
  float* const partials = state.tile->partials;
  const auto seen = [&](int row) KERNLET_LAMBDA_INLINE {
    return kSeesAll ? KeyRange{0, kChunkKeys} : state.seen[row];
  };
  float highest[kAttentionTileRows];
  for (int row = 0; row < rows; ++row) highest[row] = settle_scores(state, row, seen(row));
  const int64_t padded_dim = chunk.padded_value_dim;
  rescale(partials, rows, padded_dim, highest, state.kept, state.added);
  for (int row = 0; row < rows; ++row) {
    float* sum = partials + row * partial_floats(padded_dim) + padded_dim;
    const F32 weights = weigh(state.scores[row], seen(row), highest[row], chunk.value_scales);
    store(sum, fma(load(sum), splat(state.kept[row]), weights * state.added[row]));
  }
}

void attend(const Chunk& chunk, const QueryTile& tile) {
  TileState state;
  state.tile = &tile;
  state.biases[0] = nullptr;
  state.fetched_keys = tile.next_keys.offset;
  state.fetched_values = tile.next_values.offset;
  if (!find_seen(chunk, state, {0, kChunkKeys})) return;
  alignas(64) float biases[kAttentionTileRows][kChunkKeys];
  if (tile.masks != nullptr && !find_seen(chunk, state, read_masks(chunk, state, biases))) return;

  chunk.score(chunk, state);
  const bool is_whole = state.by_all.begin == 0 && state.by_all.end == kChunkKeys;
  (is_whole ? turn_into_weights<true> : turn_into_weights<false>)(chunk, state);
  chunk.mix(chunk, state);
}

void widen_cached(KvType type, const void* from, int64_t count, float* to) {
  const auto widen_all = [&](const auto* stored) KERNLET_LAMBDA_INLINE {
    for (int64_t first = 0; first < count; first += kLanes) store(to + first, load(stored + first));
  };
  type == KvType::f16 ? widen_all(static_cast<const Float16*>(from))
                      : widen_all(static_cast<const int8_t*>(from));
}

void merge(const float* partials, int64_t rows, int64_t padded_dim, float* running) {
  const int64_t stride = partial_floats(padded_dim);
  for (int64_t row = 0; row < rows; ++row, partials += stride, running += stride) {
    float kept[kLanes / 2], added[kLanes / 2];
    rescale(running, 1, padded_dim, partials + padded_dim + kLanes, kept, added);
    for (int64_t first = 0; first <= padded_dim; first += kLanes)
      store(running + first, fma(load(running + first), splat(kept[0]), load(partials + first) * added[0]));
  }
}

void finish(const float* running, int64_t spacing, int64_t rows, int64_t dim, const Matrix& out) {
  const int64_t padded_dim = round_up(dim, kLanes);
  with_float_access(out, [&](auto access) KERNLET_LAMBDA_INLINE {
    RowCursor target(out, 0);
    for (int64_t row = 0; row < rows; ++row, next_rows(target)) {
      const float* sums = running + row * spacing * partial_floats(padded_dim);
      const float weight_sum = reduce_sum(load(sums + padded_dim)), scale = 1.0F / weight_sum;
      for_each_vector(dim, [&](int64_t first, int count) KERNLET_LAMBDA_INLINE {
        access.fetch(target, first + kFetchedAhead);
        // Where every score was -infinity, nothing has any weight.
        access.write(target, first, count, weight_sum == 0 ? splat(0.0F) : load(sums + first) * scale);
      });
    }
  });
}

}  // namespace
}  // namespace KERNLET_TARGET

KERNLET_EXPORT_LOOPS(AttentionLoops, {append<float>, append<Float16>, append<int8_t>},
                     {score_tiles<float, true>, score_tiles<Float16, true>, score_tiles<int8_t, true>},
                     {mix_values<float, true>, mix_values<Float16, true>, mix_values<int8_t, true>},
                     widen_cached, {score_rows<float>, score_rows<Float16>, score_rows<BFloat16>},
                     {mix_values<float, false>, mix_values<Float16, false>, mix_values<BFloat16, false>},
                     score_tiles<float, false>, load_rows, clear, hides, attend, merge, finish)

}  // namespace kernlet
