#pragma once

// A tile of queries against one chunk of keys: scores, their softmax, and the weighted values.

#include "kernels/attention/append.simd.h"
#include "kernels/common/counts.simd.h"
#include "simd/math.h"

namespace kernlet::KERNLET_TARGET {

template <class T, int kRows>
class ChunkTile {
 public:
  KERNLET_INLINE ChunkTile(const CacheHead& head, int64_t chunk, const KeyRange* ranges)
      : head_(head), base_(chunk * kChunkKeys) {
    for (int row = 0; row < kRows; ++row) {
      const auto within = [&](int64_t key) { return smaller(larger(key - base_, 0), kChunkKeys); };
      seen_[row] = {within(ranges[row].begin), within(ranges[row].end)};
      by_any_ = {smaller(by_any_.begin, seen_[row].begin), larger(by_any_.end, seen_[row].end)};
      by_all_ = {larger(by_all_.begin, seen_[row].begin), smaller(by_all_.end, seen_[row].end)};
    }
  }

  KERNLET_INLINE void attend(const float* queries, float* partials) {
    in_tiles(by_any_.begin / kLanes, ceil_div(by_any_.end, kLanes),
             [&]<int kVectors>(int64_t first) { score<kVectors>(queries, first * kLanes); });
    for (int row = 0; row < kRows; ++row) {
      store_as(partials + row * partial_floats(head_.padded_dim) + head_.padded_dim, weigh(row));
    }
    in_tiles(0, head_.padded_dim / kLanes,
             [&]<int kVectors>(int64_t first) { mix<kVectors>(first * kLanes, partials); });
  }

 private:
  // As many vectors as leave registers for the operands: 6 x 1, 3 x 2 or 1 x 4 on AVX2, 6 x 4 on
  // AVX-512. Few rows need the width, or they wait on the latency of their few sums.
  static constexpr int kFitting = (kVectorRegisters >= 32 ? 24 : kVectorRegisters - 2) / kRows;
  static constexpr int kTileVectors = kFitting >= 4 ? 4 : kFitting >= 2 ? 2 : 1;

  template <class Body>
  KERNLET_INLINE static void in_tiles(int64_t begin, int64_t end, Body body) {
    for (; begin + kTileVectors <= end; begin += kTileVectors) body.template operator()<kTileVectors>(begin);
    for (; begin < end; ++begin) body.template operator()<1>(begin);
  }

  // sums[row] += factor(row) * the vectors at `from`, which lie `stride` apart, for the rows wanted.
  template <int kVectors, class Factor, class Wanted>
  KERNLET_INLINE static void add_products(F32 (&sums)[kRows][kVectors], const T* from, int64_t stride,
                                          Factor factor, Wanted wanted) {
    KERNLET_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const F32 stored = load(from + v * stride);
      KERNLET_UNROLL
      for (int row = 0; row < kRows; ++row) {
        if (wanted(row)) sums[row][v] = fma(splat(factor(row)), stored, sums[row][v]);
      }
    }
  }

  template <int kVectors, class Body>
  KERNLET_INLINE static void for_each_cell(Body body) {
    KERNLET_UNROLL
    for (int row = 0; row < kRows; ++row) {
      KERNLET_UNROLL
      for (int v = 0; v < kVectors; ++v) body(row, v);
    }
  }

  template <int kVectors>
  [[gnu::noinline]] void score(const float* queries, int64_t first_key) {
    const int64_t dim = head_.dim, query_stride = head_.padded_dim;
    const T* keys = static_cast<const T*>(head_.keys) + (base_ + first_key) * dim;
    F32 sums[kRows][kVectors];
    for_each_cell<kVectors>([&](int row, int v) KERNLET_LAMBDA_INLINE { sums[row][v] = splat(0.0F); });
#pragma GCC unroll 2
    for (int64_t i = 0; i < dim; ++i) {
      add_products(
          sums, keys + i * kLanes, dim * kLanes,
          [&](int row) KERNLET_LAMBDA_INLINE { return queries[row * query_stride + i]; },
          [](int) KERNLET_LAMBDA_INLINE { return true; });
    }
    for_each_cell<kVectors>([&](int row, int v) KERNLET_LAMBDA_INLINE {
      const int64_t key = first_key + v * kLanes;
      store(scores_[row] + key,
            kIsScaled<T> ? sums[row][v] * load(head_.key_scales + base_ + key) : sums[row][v]);
    });
  }

  // Turns a row's scores into weights. Unseen keys may hold anything, NaN included.
  KERNLET_INLINE PartialTotals weigh(int row) {
    const KeyRange seen = seen_[row];
    if (seen.begin >= seen.end) return {0, 0};
    float* scores = scores_[row];
    const int64_t first = seen.begin / kLanes * kLanes, last = (seen.end - 1) / kLanes * kLanes;
    if (first < seen.begin) {
      store(scores + first, if_less(lane_indices(), splat(static_cast<int32_t>(seen.begin - first)),
                                    splat(-kInfinity), load(scores + first)));
    }
    store(scores + last, keep_first(static_cast<int>(seen.end - last), load(scores + last), -kInfinity));

    // From the lowest finite number, so that scores of -infinity weigh 0 rather than NaN.
    F32 highest = finite_below(splat(-kInfinity));
    for (int64_t key = first; key <= last; key += kLanes) highest = max(load(scores + key), highest);
    const float highest_score = reduce_max(highest);
    F32 sum = splat(0.0F);
    for (int64_t key = first; key <= last; key += kLanes) {
      const F32 weights = exp_of_nonpositive(load(scores + key) - splat(highest_score));
      sum = sum + weights;
      store(scores + key, kIsScaled<T> ? weights * load(head_.value_scales + base_ + key) : weights);
    }
    return {highest_score, reduce_sum(sum)};
  }

  template <int kVectors>
  [[gnu::noinline]] void mix(int64_t first_column, float* partials) const {
    const int64_t stride = head_.padded_dim;
    const T* values = static_cast<const T*>(head_.values) + base_ * stride + first_column;
    F32 sums[kRows][kVectors];
    for_each_cell<kVectors>([&](int row, int v) KERNLET_LAMBDA_INLINE { sums[row][v] = splat(0.0F); });
    int64_t key = by_any_.begin;
    const auto weight = [&](int row) KERNLET_LAMBDA_INLINE { return scores_[row][key]; };
    // At the ragged edges a row skips the keys it does not see: a weight of 0 would let a NaN through.
    const auto sees = [&](int row)
                          KERNLET_LAMBDA_INLINE { return key >= seen_[row].begin && key < seen_[row].end; };
    for (; key < by_all_.begin; ++key) add_products(sums, values + key * stride, kLanes, weight, sees);
#pragma GCC unroll 2
    for (; key < by_all_.end; ++key) {
      add_products(sums, values + key * stride, kLanes, weight,
                   [](int) KERNLET_LAMBDA_INLINE { return true; });
    }
    for (; key < by_any_.end; ++key) add_products(sums, values + key * stride, kLanes, weight, sees);
    for_each_cell<kVectors>([&](int row, int v) KERNLET_LAMBDA_INLINE {
      store(partials + row * partial_floats(stride) + first_column + v * kLanes, sums[row][v]);
    });
  }

  alignas(64) float scores_[kRows][kChunkKeys];
  const CacheHead& head_;
  int64_t base_;
  // Keys are counted from the start of the chunk.
  KeyRange seen_[kRows];
  KeyRange by_any_{kChunkKeys, 0};
  KeyRange by_all_{0, kChunkKeys};
};

template <class T>
void attend(const CacheHead& head, int64_t chunk, const float* queries, const KeyRange* ranges, int rows,
            float* partials) {
  with_constant<kAttentionTileRows>(
      rows, [&]<int kRows>() { ChunkTile<T, kRows>(head, chunk, ranges).attend(queries, partials); });
}

}  // namespace kernlet::KERNLET_TARGET
