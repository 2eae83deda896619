#pragma once

// The two products of a tile of queries with a chunk: its scores, and its weighted values.

#include "kernels/attention/append.simd.h"
#include "kernels/common/counts.simd.h"

namespace kernlet {

// What passes between the stages. Keys are counted from the start of the chunk.
struct TileState {
  alignas(64) float scores[kAttentionTileRows][kChunkKeys];
  // What a mask adds to each row's scores, if there is one.
  const float* biases[kAttentionTileRows];
  // The running sums become kept * running + added * the chunk's.
  float kept[kLanes / 2];
  float added[kLanes / 2];
  KeyRange seen[kAttentionTileRows];
  KeyRange by_any;
  KeyRange by_all;
  const QueryTile* tile;
  // How far the fetching of the next chunk has come.
  int64_t fetched_keys;
  int64_t fetched_values;
};

namespace KERNLET_TARGET {

// Keeps pace with the reading of kVectors vectors of T. The fullest tiles are the ones that come many to a
// chunk, so one line is enough for them.
template <class T, int kRows, int kVectors>
KERNLET_INLINE void fetch_ahead(Ahead& ahead) {
  constexpr int kLines =
      kRows == kAttentionTileRows ? 1 : ceil_div(kVectors * kLanes * sizeof(T), kCacheLine);
  KERNLET_UNROLL
  for (int line = 0; line < kLines; ++line) {
    prefetch_to_l2(ahead.data, ahead.offset);
    ahead.offset += ahead.per_vector * (kVectors / kLines);
  }
}

// Fetches the next chunk: each stage its own operand, or both stages keys and values at half the pace. One
// Zen 3 core reads two streams 20-45% faster than one. Full tiles come many to a chunk, and do not wait.
// kIsCached says that keys and values are about as wide, and that both stages have a Fetcher.
template <class T, int kRows, int kVectors, bool kIsCached, bool kScores>
class Fetcher {
 public:
  KERNLET_INLINE explicit Fetcher(const TileState& state)
      : keys_{state.tile->next_keys.data, state.fetched_keys, state.tile->next_keys.per_vector},
        values_{state.tile->next_values.data, state.fetched_values, state.tile->next_values.per_vector} {}

  KERNLET_INLINE void step() {
    if constexpr (kBoth) {
      KERNLET_UNROLL
      for (int line = 0; line < kPairedLines; ++line) {
        prefetch_to_l2(keys_.data, keys_.offset);
        prefetch_to_l2(values_.data, keys_.offset);
        keys_.offset += keys_.per_vector * kVectors / (2 * kPairedLines);
      }
    } else {
      fetch_ahead<T, kRows, kVectors>(kScores ? keys_ : values_);
    }
  }

  KERNLET_INLINE void save(TileState& state) const {
    if constexpr (kBoth || kScores) {
      state.fetched_keys = keys_.offset;
    } else {
      state.fetched_values = values_.offset;
    }
  }

 private:
  static constexpr bool kBoth = kIsCached && kVectorRegisters == 8 && kRows < kAttentionTileRows;
  static constexpr int kPairedLines = ceil_div(kVectors * kLanes * sizeof(T), 2 * kCacheLine);
  Ahead keys_, values_;
};

template <class T, int kRows, bool kIsCached>
struct TileProducts {
  // As many vectors as leave registers for the operands: 6 x 1, 3 x 2 or 1 x 4 on AVX2 and NEON,
  // 6 x 4 on AVX-512. Few rows need the width, or they wait on the latency of their few sums.
  static constexpr int kFitting = (kVectorRegisters >= 32 ? 24 : kVectorRegisters - 2) / kRows;
  static constexpr int kTileVectors = kFitting >= 4 ? 4 : kFitting >= 2 ? 2 : 1;

  template <class Body>
  KERNLET_INLINE static void in_tiles(int64_t begin, int64_t end, Body body) {
    for (; begin + kTileVectors <= end; begin += kTileVectors) body.template operator()<kTileVectors>(begin);
    if constexpr (kTileVectors == 4 && kRows == kAttentionTileRows) {
      for (; begin + 2 <= end; begin += 2) body.template operator()<2>(begin);
    }
    for (; begin < end; ++begin) body.template operator()<1>(begin);
  }

  // sums[row] += factor(row) * the vectors at `from`, which lie `stride` apart, for the rows wanted.
  template <int kVectors, class Factor, class Wanted>
  KERNLET_INLINE static void add_products(F32 (&sums)[kRows][kVectors], const T* from, int64_t stride,
                                          Factor factor, Wanted wanted) {
    // On AVX2 and NEON, 3 x 2 sums leave registers for the rows' factors, but not for both vectors. NEON is
    // better off that way whenever the factors are the fewer.
    if constexpr (native::kHasLaneFactors ? kRows < kVectors * kParts
                                          : kVectorRegisters == 8 && kRows == 3 && kVectors == 2) {
      decltype(native::factor(0.0F)) held[kRows];
      KERNLET_UNROLL
      for (int row = 0; row < kRows; ++row) held[row] = native::factor(factor(row));
      KERNLET_UNROLL
      for (int i = 0; i < kVectors * kParts; ++i) {
        const native::Floats stored = load(from + i / kParts * stride).part[i % kParts];
        KERNLET_UNROLL
        for (int row = 0; row < kRows; ++row) {
          native::Floats& sum = sums[row][i / kParts].part[i % kParts];
          if (wanted(row)) sum = native::add_product(sum, held[row], stored, row * kVectors * kParts + i);
        }
      }
      return;
    }
    F32 stored[kVectors];
    KERNLET_UNROLL
    for (int v = 0; v < kVectors; ++v) stored[v] = load(from + v * stride);
    KERNLET_UNROLL
    for (int row = 0; row < kRows; ++row) {
      if (!wanted(row)) continue;
      const auto held = native::factor(factor(row));
      KERNLET_UNROLL
      for (int i = 0; i < kVectors * kParts; ++i) {
        native::Floats& sum = sums[row][i / kParts].part[i % kParts];
        if constexpr (kRows == 1 && !native::kHasLaneFactors) {
          sum = native::fma(held, stored[i / kParts].part[i % kParts], sum);
        } else {
          sum = native::add_product(sum, held, stored[i / kParts].part[i % kParts]);
        }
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
  [[gnu::noinline]] static void score(const Chunk& chunk, TileState& state, int64_t first_key) {
    const int64_t dim = chunk.key_dim, query_stride = round_up(dim, kLanes);
    const float* queries = state.tile->queries;
    const T* keys = static_cast<const T*>(chunk.keys) + first_key * dim;
    F32 sums[kRows][kVectors];
    for_each_cell<kVectors>([&](int row, int v) KERNLET_LAMBDA_INLINE { sums[row][v] = splat(0.0F); });
    Fetcher<T, kRows, kVectors, kIsCached, true> fetcher(state);
    const auto step = [&](int64_t i) KERNLET_LAMBDA_INLINE {
      fetcher.step();
      add_products(
          sums, keys + i * kLanes, dim * kLanes,
          [&](int row) KERNLET_LAMBDA_INLINE { return queries[row * query_stride + i]; },
          [](int) KERNLET_LAMBDA_INLINE { return true; });
    };
    // Unrolled by a pragma, the loop spills its sums on AVX2.
    for (int64_t i = 0; i + 2 <= dim; i += 2) {
      step(i);
      step(i + 1);
    }
    if (dim % 2 != 0) step(dim - 1);
    fetcher.save(state);
    const bool is_scaled = kIsScaled<T> || (kWidensChunks && chunk.key_scales != nullptr);
    for_each_cell<kVectors>([&](int row, int v) KERNLET_LAMBDA_INLINE {
      const int64_t key = first_key + v * kLanes;
      store(state.scores[row] + key, is_scaled ? sums[row][v] * load(chunk.key_scales + key) : sums[row][v]);
    });
  }

  template <int kVectors>
  [[gnu::noinline]] static void mix(const Chunk& chunk, TileState& state, int64_t first_column) {
    const int64_t stride = chunk.value_stride;
    const T* values = static_cast<const T*>(chunk.values) + first_column;
    F32 sums[kRows][kVectors];
    Fetcher<T, kRows, kVectors, kIsCached, false> fetcher(state);
    int64_t key = 0;
    const auto weight = [&](int row) KERNLET_LAMBDA_INLINE { return state.scores[row][key]; };
    // At the ragged edges a row skips the keys it does not see: a weight of 0 would let a NaN through. If one
    // may have come through a mask, all the keys are taken again that way.
    const auto sees = [&](int row) KERNLET_LAMBDA_INLINE {
      return key >= state.seen[row].begin && key < state.seen[row].end &&
             (state.biases[0] == nullptr || state.biases[row][key] != -kInfinity);
    };
    for (KeyRange whole = state.by_all;; whole = {}) {
      for_each_cell<kVectors>([&](int row, int v) KERNLET_LAMBDA_INLINE { sums[row][v] = splat(0.0F); });
      for (key = state.by_any.begin; key < state.by_any.end; ++key) {
        if (key == whole.begin) {
#pragma GCC unroll 2
          for (; key < whole.end; ++key) {
            fetcher.step();
            add_products(sums, values + key * stride, kLanes, weight,
                         [](int) KERNLET_LAMBDA_INLINE { return true; });
          }
          if (key == state.by_any.end) break;
        }
        add_products(sums, values + key * stride, kLanes, weight, sees);
      }
      if (state.biases[0] == nullptr || whole.begin >= whole.end) break;
      F32 total = splat(0.0F);
      for_each_cell<kVectors>([&](int row, int v) KERNLET_LAMBDA_INLINE { total = total + sums[row][v]; });
      if (!any_nan(total)) break;
    }
    fetcher.save(state);
    float* partials = state.tile->partials + first_column;
    const int64_t partial_stride = partial_floats(chunk.padded_value_dim);
    for_each_cell<kVectors>([&](int row, int v) KERNLET_LAMBDA_INLINE {
      float* running = partials + row * partial_stride + v * kLanes;
      store(running, fma(load(running), splat(state.kept[row]), sums[row][v] * state.added[row]));
    });
  }
};

template <class T, bool kIsCached>
void score_tiles(const Chunk& chunk, TileState& state) {
  with_constant<kAttentionTileRows>(state.tile->rows, [&]<int kRows>() {
    using Products = TileProducts<T, kRows, kIsCached>;
    Products::in_tiles(state.by_any.begin / kLanes, ceil_div(state.by_any.end, kLanes),
                       [&]<int kVectors>(int64_t first) {
                         Products::template score<kVectors>(chunk, state, first * kLanes);
                       });
  });
}

template <class T, bool kIsCached>
void mix_values(const Chunk& chunk, TileState& state) {
  with_constant<kAttentionTileRows>(state.tile->rows, [&]<int kRows>() {
    using Products = TileProducts<T, kRows, kIsCached>;
    Products::in_tiles(0, chunk.padded_value_dim / kLanes, [&]<int kVectors>(int64_t first) {
      Products::template mix<kVectors>(chunk, state, first * kLanes);
    });
  });
}

}  // namespace KERNLET_TARGET
}  // namespace kernlet
