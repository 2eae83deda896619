#pragma once

// Scores from keys as they lie, one to a row. A few queries cannot repay a transpose of the keys, so they
// take dot products and sum across lanes.

#include "kernels/attention/products.simd.h"

namespace kernlet::KERNLET_TARGET {

// Four keys share the shuffles that sum their lanes.
inline constexpr int kDotKeys = 4;
inline constexpr int kMaxDotRows = native::kRegisters >= 32 ? 6 : 3;

// The first four lanes get the sums of the four registers.
KERNLET_INLINE native::Floats sum_four(const native::Floats (&v)[kDotKeys]) {
  using native::Floats;
  using native::Ints;
  const auto fold = []<int kSize>(Floats a, Floats b) KERNLET_LAMBDA_INLINE {
    return Floats(native::zip<kSize, 0>(Ints(a), Ints(b))) + Floats(native::zip<kSize, 1>(Ints(a), Ints(b)));
  };
  Floats sums = fold.operator()<8>(fold.operator()<4>(v[0], v[1]), fold.operator()<4>(v[2], v[3]));
  if constexpr (native::kWidth > 8) sums += Floats(native::swap_lanes<8>(Ints(sums)));
  if constexpr (native::kWidth > 4) sums += Floats(native::swap_lanes<4>(Ints(sums)));
  return sums;
}

template <class T, int kRows>
[[gnu::noinline]] void dot_rows(const Chunk& chunk, TileState& state, int first_row) {
  const int64_t dim = chunk.key_dim, stride = chunk.key_stride, last = state.by_any.end - 1;
  const float* queries = state.tile->queries + first_row * dim;
  Ahead ahead{state.tile->next_keys.data, state.fetched_keys, state.tile->next_keys.per_vector};
  // A tile that takes two passes fetches half in each.
  if (state.tile->rows > kMaxDotRows) ahead.per_vector /= 2;
  for (int64_t first = state.by_any.begin / kDotKeys * kDotKeys; first <= last; first += kDotKeys) {
    const T* keys[kDotKeys];
    KERNLET_UNROLL
    for (int k = 0; k < kDotKeys; ++k)
      keys[k] = static_cast<const T*>(chunk.keys) + smaller(first + k, last) * stride;
    native::Floats sums[kRows][kDotKeys] = {};
    for (int64_t i = 0; i < dim; i += native::kWidth) {
      fetch_ahead<T, 1, kDotKeys / kParts>(ahead);
      native::Floats held[kRows];
      KERNLET_UNROLL
      for (int row = 0; row < kRows; ++row) held[row] = load_register(queries + row * dim + i);
      KERNLET_UNROLL
      for (int k = 0; k < kDotKeys; ++k) {
        const native::Floats key = load_register(keys[k] + i);
        KERNLET_UNROLL
        for (int row = 0; row < kRows; ++row)
          sums[row][k] = native::add_product(sums[row][k], held[row], key);
      }
    }
    KERNLET_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const native::Floats four = sum_four(sums[row]);
      __builtin_memcpy(state.scores[first_row + row] + first, &four, kDotKeys * sizeof(float));
    }
  }
  state.fetched_keys = ahead.offset;
}

template <class T>
void score_rows(const Chunk& chunk, TileState& state) {
  for (int row = 0; row < state.tile->rows; row += kMaxDotRows)
    with_constant<kMaxDotRows>(state.tile->rows - row,
                               [&]<int kRows>() { dot_rows<T, kRows>(chunk, state, row); });
}

}  // namespace kernlet::KERNLET_TARGET
