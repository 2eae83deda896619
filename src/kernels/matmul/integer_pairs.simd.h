#pragma once

// The integer micro-kernel on smmla, which multiplies two rows by two columns over two steps. B is in the
// panels that every target reads, and is zipped in registers.

#include "kernels/matmul/tiles.simd.h"

#if defined(KERNLET_HAS_PAIR_DOT)

namespace kernlet::KERNLET_TARGET {

// 12 rows by 8 columns is 24 sums, and takes only 4 zips of B for as many smmla.
inline constexpr int kTilePairs = 6;
inline constexpr int kPairTileColumns = 2 * native::kWidth;

// Rows of A, as [two steps][pair]. A missing row or step is zero.
KERNLET_INLINE void pair_rows(const Tiles& tiles, int64_t row, int64_t rows, native::Ints* paired) {
  const int64_t bytes = round_up(tiles.depth, 4), pairs = ceil_div(rows, 2);
  for (int64_t pair = 0; pair < pairs; ++pair) {
    const std::byte* first = tiles.a + (row + 2 * pair) * tiles.a_stride;
    for (int64_t k = 0; k < bytes; k += native::kBytes) {
      const native::Ints even = load_bytes(first + k, bytes - k),
                         odd = 2 * pair + 1 < rows ? load_bytes(first + tiles.a_stride + k, bytes - k)
                                                   : native::Ints{};
      paired[k / 8 * pairs + pair] = native::zip<8, 0>(even, odd);
      paired[(k / 8 + 1) * pairs + pair] = native::zip<8, 1>(even, odd);
    }
  }
}

struct PairMath {
  static constexpr int kStepValues = 8;
  KERNLET_INLINE static native::Ints multiply_add(native::Ints sum, native::Ints a, native::Ints b,
                                                  int /*slot*/) {
    return native::dot_pairs(sum, a, b);
  }
};

template <int kPairs>
[[gnu::noinline]] void pair_tile(const Tiles& tiles, const native::Ints* a, int64_t row, int64_t rows,
                                 int64_t column) {
  using native::Ints;
  const int64_t steps = ceil_div(tiles.depth, 4), stride = tiles.b.step_bytes, count = tiles.columns - column;
  const int64_t ahead = row == 0 && tiles.b_ahead != 0 ? tiles.b_ahead : 8 * stride;
  // A second register that is past the columns may never have been written.
  const int64_t second = count > native::kWidth ? native::kBytes : 0;
  const std::byte* b = tiles.b.at(0, column, 4);
  Ints sums[kPairs][4] = {};
  const auto advance = [&](bool has_both_steps) KERNLET_LAMBDA_INLINE {
    Ints zipped[4];
    KERNLET_UNROLL
    for (int v = 0; v < 2; ++v) {
      const Ints even = load_as<Ints>(b + v * second),
                 odd = has_both_steps ? load_as<Ints>(b + stride + v * second) : Ints{};
      zipped[2 * v] = native::zip<4, 0>(even, odd);
      zipped[2 * v + 1] = native::zip<4, 1>(even, odd);
    }
    outer_product<PairMath>(
        sums, [&](int pair) KERNLET_LAMBDA_INLINE { return a[pair]; },
        [&](int c) KERNLET_LAMBDA_INLINE { return zipped[c]; });
    prefetch(b, ahead);
    prefetch(b + stride, ahead);
    a += kPairs;
    b += 2 * stride;
  };
  for (int64_t left = steps / 2; left > 0; --left) advance(true);
  if (steps % 2 != 0) advance(false);

  Ints by_rows[2 * kPairs][2];
  KERNLET_UNROLL
  for (int i = 0; i < 2 * kPairs; ++i) {
    const int pair = i / 2, v = i % 2;
    by_rows[2 * pair][v] = native::zip<8, 0>(sums[pair][2 * v], sums[pair][2 * v + 1]);
    by_rows[2 * pair + 1][v] = native::zip<8, 1>(sums[pair][2 * v], sums[pair][2 * v + 1]);
  }
  for (int64_t r = 0; r < rows; ++r) {
    auto* out = reinterpret_cast<uint32_t*>(tiles.sums + (row + r) * tiles.sums_stride) + column;
    for (int64_t v = 0; v < 2 && v * native::kWidth < count; ++v, out += native::kWidth) {
      const int64_t left = count - v * native::kWidth;
      const auto before = tiles.accumulate == Accumulate::store ? native::Words{} : load_register(out, left);
      store_register(out, before + native::Words(by_rows[r][v]), left);
    }
  }
}

inline void multiply_integer_pairs(const Tiles& tiles) {
  native::Ints paired[kSliceSteps / 2 * kTilePairs];
  Prefetcher prefetcher(tiles.next_a,
                        ceil_div(tiles.rows, 2 * kTilePairs) * ceil_div(tiles.columns, kPairTileColumns));
  for (int64_t row = 0; row < tiles.rows;) {
    const int64_t pairs = next_group(ceil_div(tiles.rows - row, 2), kTilePairs);
    const int64_t rows = smaller(2 * pairs, tiles.rows - row);
    pair_rows(tiles, row, rows, paired);
    for (int64_t column = 0; column < tiles.columns; column += kPairTileColumns) {
      prefetcher.fetch_portion();
      with_constant<kTilePairs>(pairs,
                                [&]<int kPairs>() { pair_tile<kPairs>(tiles, paired, row, rows, column); });
    }
    row += rows;
  }
}

}  // namespace kernlet::KERNLET_TARGET

#endif
