#pragma once

// What lies between a tile's two products: its mask, its weights, and joining them to those of earlier
// chunks.

#include "kernels/attention/products.simd.h"
#include "simd/activations.h"

namespace kernlet::KERNLET_TARGET {

// Scores start from here, so that those of -infinity weigh 0 rather than NaN.
inline constexpr float kLowestScore = -kLargest<float>;

KERNLET_INLINE F32 read_mask(const Row& mask, int64_t first, int count) {
  if (mask.dtype != DType::boolean) return AnyAccess::read(mask, first, count);
  const I32 flags = magnitude_bits(load_lanes<int8_t>(mask.data, mask.stride, first, count));
  return if_less(splat(0), flags, splat(0.0F), splat(-kInfinity));
}

KERNLET_INLINE bool shows_any(F32 biases) {
  native::Ints shown{};
  KERNLET_UNROLL
  for (const native::Floats part : biases.part) shown |= part != -kInfinity;
  return native::any(shown);
}

// Reads each row's mask as biases, and gives the keys outside of which it hides all from every row.
KERNLET_INLINE KeyRange read_masks(const Chunk& chunk, TileState& state,
                                   float (&storage)[kAttentionTileRows][kChunkKeys]) {
  const QueryTile& tile = *state.tile;
  const int64_t begin = state.by_any.begin / kLanes * kLanes, end = state.by_any.end;
  for (int row = 0; row < tile.rows; ++row) {
    const Row& mask = tile.masks[row];
    const int64_t first_key = chunk.first_key;
    if (row > 0 && mask.data == tile.masks[row - 1].data) {
      state.biases[row] = state.biases[row - 1];
    } else if (mask.dtype == DType::f32 && mask.stride == 1 && end % kLanes == 0) {
      state.biases[row] = static_cast<const float*>(mask.data) + first_key;
    } else {
      state.biases[row] = storage[row];
      const Row held{mask.data, mask.stride, mask.dtype};
      for_each_vector(end - begin, [&](int64_t first, int count) KERNLET_LAMBDA_INLINE {
        const F32 biases = read_mask(held, first_key + begin + first, count);
        store(storage[row] + begin + first, count == kLanes ? biases : keep_first(count, biases, -kInfinity));
      });
    }
  }
  const auto is_hidden = [&](int64_t key) KERNLET_LAMBDA_INLINE {
    for (int row = 0; row < tile.rows; ++row) {
      if (shows_any(load(state.biases[row] + key))) return false;
    }
    return true;
  };
  KeyRange shown{begin, round_up(end, kLanes)};
  while (shown.begin < shown.end && is_hidden(shown.begin)) shown.begin += kLanes;
  while (shown.begin < shown.end && is_hidden(shown.end - kLanes)) shown.end -= kLanes;
  return shown;
}

// Finds which of the keys `within` a chunk each row sees. False if none does.
KERNLET_INLINE bool find_seen(const Chunk& chunk, TileState& state, KeyRange within) {
  KeyRange by_any{kChunkKeys, 0}, by_all = within;
  for (int row = 0; row < state.tile->rows; ++row) {
    const KeyRange range = state.tile->ranges[row];
    const KeyRange seen = state.seen[row] = {larger(range.begin - chunk.first_key, within.begin),
                                             smaller(range.end - chunk.first_key, within.end)};
    by_all = {larger(by_all.begin, seen.begin), smaller(by_all.end, seen.end)};
    if (seen.begin < seen.end) by_any = {smaller(by_any.begin, seen.begin), larger(by_any.end, seen.end)};
  }
  state.by_any = by_any;
  state.by_all = by_all;
  return by_any.begin < by_any.end;
}

// Caps and masks a row's scores, and gives the highest. Unseen keys may hold anything, NaN included.
KERNLET_INLINE float settle_scores(TileState& state, int row, KeyRange seen) {
  if (seen.begin >= seen.end) return kLowestScore;
  float* scores = state.scores[row];
  const int64_t first = seen.begin & -int64_t{kLanes}, last = (seen.end - 1) & -int64_t{kLanes};
  if (const float cap = state.tile->softcap; cap != 0) {
    for (int64_t key = first; key < last + kLanes; key += native::kWidth)
      store_register(scores + key, cap * tanh(load_register(scores + key) * (1 / cap)));
  }
  if (state.biases[0] != nullptr) {
    for (int64_t key = first; key < last + kLanes; key += native::kWidth) {
      const native::Floats bias = load_register(state.biases[row] + key);
      store_register(scores + key, bias == -kInfinity ? bias : load_register(scores + key) + bias);
    }
  }
  if (first < seen.begin)
    store(scores + first, if_less(lane_indices(), splat(static_cast<int32_t>(seen.begin - first)),
                                  splat(-kInfinity), load(scores + first)));
  if (seen.end < last + kLanes)
    store(scores + last, keep_first(static_cast<int>(seen.end - last), load(scores + last), -kInfinity));

  F32 highest = splat(kLowestScore);
#pragma GCC unroll 8
  for (int64_t key = first; key <= last; key += kLanes) highest = max(load(scores + key), highest);
  return reduce_max(highest);
}

// Turns a row's scores into weights, and gives their sum by lanes.
KERNLET_INLINE F32 weigh(float* scores, KeyRange seen, float highest, const float* scales) {
  F32 sum = splat(0.0F);
  if (seen.begin >= seen.end) return sum;
#pragma GCC unroll 2
  for (int64_t key = seen.begin & -int64_t{kLanes}; key < seen.end; key += kLanes) {
    const F32 weights = exp_of_nonpositive(load(scores + key) - splat(highest));
    sum = sum + weights;
    store(scores + key, scales != nullptr ? weights * load(scales + key) : weights);
  }
  return sum;
}

// Raises the running highest score of up to 8 rows to `highest`, and gives the factors that bring both sides
// to it.
KERNLET_INLINE void rescale(float* partials, int rows, int64_t padded_dim, const float* highest, float* kept,
                            float* added) {
  float gaps[kLanes] = {};
  for (int row = 0; row < rows; ++row) {
    float& running = partials[row * partial_floats(padded_dim) + padded_dim + kLanes];
    const float top = highest[row] > running ? highest[row] : running;
    gaps[row] = running - top;
    gaps[kLanes / 2 + row] = highest[row] - top;
    running = top;
  }
  store(gaps, exp_of_nonpositive(load(gaps)));
  __builtin_memcpy(kept, gaps, sizeof gaps / 2);
  __builtin_memcpy(added, gaps + kLanes / 2, sizeof gaps / 2);
}

}  // namespace kernlet::KERNLET_TARGET
