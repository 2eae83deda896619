#pragma once

// The micro-kernel for a few rows of A by a B whose columns are contiguous. Lanes run along K, so
// neither operand is transposed and no lane is idle however few the rows.

#include "kernels/matmul/tiles.simd.h"

namespace kernlet::KERNLET_TARGET {

inline constexpr int kDotColumns = 4;

template <class Math>
inline constexpr int kDotRows = kTileFits<Math, 5, kDotColumns>   ? 5
                                : kTileFits<Math, 3, kDotColumns> ? 3
                                                                  : 2;

// Writes the sum of each register's lanes.
template <class Sum>
KERNLET_INLINE void add_across(const Register<Sum> (&sums)[kDotColumns], Sum (&totals)[kDotColumns]) {
  constexpr int kPerPiece = 16 / sizeof(Sum);
  using Piece [[gnu::vector_size(16)]] = Sum;
  const auto fold = [](Register<Sum> a, Register<Sum> b, auto size) KERNLET_LAMBDA_INLINE {
    native::Ints pair[] = {native::Ints(a), native::Ints(b)};
    interleave<sizeof size>(pair);
    return Register<Sum>(pair[0]) + Register<Sum>(pair[1]);
  };
  KERNLET_UNROLL
  for (int first = 0; first < kDotColumns; first += kPerPiece) {
    Register<Sum> folded = fold(sums[first], sums[first + 1], Sum{});
    if constexpr (kPerPiece == 4) folded = fold(folded, fold(sums[2], sums[3], Sum{}), double{});
    auto total = load_as<Piece>(&folded);
    KERNLET_UNROLL
    for (int p = 1; p < kPieces; ++p)
      total += load_as<Piece>(reinterpret_cast<const char*>(&folded) + 16 * p);
    store_as(totals + first, total);
  }
}

// The tile's columns are `apart` from each other.
template <class Math, int kRows>
[[gnu::noinline]] void dot_tile(const Tiles& tiles, int64_t row, int64_t column, int64_t apart) {
  using Sum = typename Math::Sum;
  using AStep = typename Math::AStep;
  using BStep = typename Math::BStep;
  constexpr int64_t kValues = kRegisterLanes<Sum> * Math::kStepValues;
  const int64_t count = smaller(kDotColumns, tiles.columns - column), depth = tiles.depth;

  // If this run of B meets several groups of rows, each group fetches its share of the next one.
  const bool fetches = tiles.b_ahead != 0;
  const int64_t bytes = depth * int64_t{sizeof(BStep)} / Math::kStepValues;
  int64_t ahead = fetches ? tiles.b_ahead + bytes * row / tiles.rows : 0;
  const int64_t pace = fetches ? ceil_div(int64_t{64} * kRows, tiles.rows) : 0;
  const uint32_t flip = tiles.unsigned_b ? 0x80808080 : 0;

  const std::byte* a[kRows];
  const BStep* b[kDotColumns];
  KERNLET_UNROLL
  for (int r = 0; r < kRows; ++r) a[r] = tiles.a + (row + r) * tiles.a_stride;
  // Past the last column, it is computed again and dropped.
  KERNLET_UNROLL
  for (int c = 0; c < kDotColumns; ++c)
    b[c] = reinterpret_cast<const BStep*>(tiles.b.data +
                                          (column + smaller(c, count - 1) * apart) * tiles.b.step_bytes);

  Register<Sum> sums[kRows][kDotColumns];
  KERNLET_UNROLL
  for (auto& of_row : sums) {
    KERNLET_UNROLL
    for (auto& sum : of_row) sum = Register<Sum>{};
  }
  const auto advance = [&](int64_t step, int64_t values) KERNLET_LAMBDA_INLINE {
    KERNLET_UNROLL
    for (int phase = 0; phase < Math::kPhases; ++phase) {
      outer_product<Math>(
          sums,
          [&](int r) KERNLET_LAMBDA_INLINE {
            return load_register(reinterpret_cast<const AStep*>(a[r] + phase * kPhaseBytes) + step,
                                 ceil_div(values, Math::kStepValues));
          },
          [&](int c) KERNLET_LAMBDA_INLINE {
            const auto load_tail = [&]() KERNLET_LAMBDA_INLINE {
              const native::Ints tail =
                  native::load_first(b[c] + step, int(values * sizeof(BStep) / Math::kStepValues));
              return load_register(reinterpret_cast<const BStep*>(&tail));
            };
            auto steps = values < kValues ? load_tail() : load_register(b[c] + step);
            if constexpr (Math::kStepValues == 4) steps ^= flip;
            return Math::split(steps, phase);
          });
    }
  };
  constexpr int64_t kLineSteps = larger(64 / sizeof(BStep), kRegisterLanes<Sum>);
  int64_t step = 0;
  for (; (step + kLineSteps) * Math::kStepValues <= depth; step += kLineSteps) {
    if (fetches) {
      KERNLET_UNROLL
      for (const BStep* line : b) prefetch(line, ahead);
    }
    ahead += pace;
    KERNLET_UNROLL
    for (int64_t part = 0; part < kLineSteps; part += kRegisterLanes<Sum>) advance(step + part, kValues);
  }
  for (; step * Math::kStepValues < depth; step += kRegisterLanes<Sum>)
    advance(step, smaller(kValues, depth - step * Math::kStepValues));

  KERNLET_UNROLL
  for (int r = 0; r < kRows; ++r) {
    Sum totals[kDotColumns];
    add_across(sums[r], totals);
    Sum* out = reinterpret_cast<Sum*>(tiles.sums + (row + r) * tiles.sums_stride) + column;
    for (int c = 0; c < count; ++c)
      out[c * apart] = tiles.accumulate == Accumulate::store ? totals[c] : out[c * apart] + totals[c];
  }
}

// One group of rows reads B once. Its columns lie far apart, so that each stream runs on into its next
// column: up to a third faster than adjacent ones.
template <class Math, int kRows>
void stream_dots(Tiles tiles) {
  tiles.b_ahead = 0;
  const int64_t apart = tiles.columns / kDotColumns;
  for (int64_t column = 0; column < apart; ++column) dot_tile<Math, kRows>(tiles, 0, column, apart);
  if (apart * kDotColumns < tiles.columns) dot_tile<Math, kRows>(tiles, 0, apart * kDotColumns, 1);
}

template <class Math>
void multiply_dots(const Tiles& tiles) {
  if (tiles.rows <= kDotRows<Math>)
    return with_constant<kDotRows<Math>>(tiles.rows, [&]<int kRows>() { stream_dots<Math, kRows>(tiles); });
  // Runs this long from each of a tile's columns stay in L1 from one group of rows to the next.
  constexpr int64_t kRunBytes = 2048, kStepBytes = sizeof(typename Math::BStep);
  constexpr int64_t kRun = kRunBytes / kStepBytes * Math::kStepValues;
  Tiles part = tiles;
  for (int64_t column = 0; column < tiles.columns; column += kDotColumns) {
    const bool has_next = column + 2 * kDotColumns <= tiles.columns;
    for (int64_t k = 0; k < tiles.depth; k += kRun) {
      const int64_t step = k / Math::kStepValues;
      part.a = tiles.a + step * sizeof(typename Math::AStep);
      part.b.data = tiles.b.data + step * kStepBytes;
      part.depth = smaller(kRun, tiles.depth - k);
      part.accumulate = k == 0 ? tiles.accumulate : Accumulate::add;
      part.b_ahead = k + kRun < tiles.depth ? kRunBytes
                     : has_next             ? kDotColumns * tiles.b.step_bytes - step * kStepBytes
                                            : 0;
      for (int64_t row = 0; row < tiles.rows;) {
        const int64_t rows = next_group(tiles.rows - row, kDotRows<Math>);
        with_constant<kDotRows<Math>>(rows,
                                      [&]<int kRows>() { dot_tile<Math, kRows>(part, row, column, 1); });
        row += rows;
      }
    }
  }
}

}  // namespace kernlet::KERNLET_TARGET
