#pragma once

// The micro-kernel of every dense product. A lane owns one output, and adds along K in order.
//
// `Math` gives the types of a step of A and of B and of a sum, how many values a step holds, and
// multiply_add(). Where a step takes two instructions, it has two phases: B is split for each, and A
// holds them kPhaseBytes apart.

#include "kernels/common/counts.simd.h"
#include "kernels/matmul/loops.h"
#include "simd/memory.h"

namespace kernlet::KERNLET_TARGET {

inline constexpr int64_t kPhaseBytes = 4 * kSliceSteps;

// 6 rows by 2 registers is 12 sums in 16 registers, and 6 by 4 is 24 in 32.
inline constexpr int kTileRows = 6;
// 8 rows by 3 registers is 24 sums too, and reads a B that is not packed a quarter less often.
inline constexpr int kTallTileRows = 8;
inline constexpr int kPanelRegisters = native::kRegisters / 8;
// On NEON that is 8 x 12 floats, and is the tile for a packed B too: each byte from L2 then feeds a third
// more FMAs. Constants, whose panels 12 does not divide, keep 6 x 16.
inline constexpr bool kPrefersTallTiles = kHasTriplePanels && native::kRegisters >= 32;

// Whether a tile's sums, its operands and a temporary for each extra phase fit the registers.
template <class Math, int kRows, int kColumns>
inline constexpr bool kTileFits = kRows* kColumns + (kRows < kColumns ? kRows : kColumns) + Math::kPhases
                                  <= native::kRegisters;

class Prefetcher {
 public:
  KERNLET_INLINE Prefetcher(const Lookahead& ahead, int64_t portions)
      : ahead_(ahead),
        portion_bytes_(
            ahead.rows == 0 ? 0 : 64 * ceil_div(ahead.rows * ceil_div(ahead.row_bytes, 64), portions)) {}

  KERNLET_INLINE void fetch_portion() {
    for (int64_t wanted = portion_bytes_; wanted > 0 && ahead_.rows > 0;) {
      const std::byte* first = ahead_.data;
      const int64_t begin = row_ + offset_, bytes = smaller(wanted, ahead_.row_bytes - offset_);
      for (int64_t at = begin; at < begin + bytes; at += 64) prefetch(first, at);
      wanted -= round_up(bytes, 64);
      offset_ += bytes;
      if (offset_ < ahead_.row_bytes) return;
      offset_ = 0;
      row_ += ahead_.stride;
      --ahead_.rows;
    }
  }

 private:
  Lookahead ahead_;
  int64_t portion_bytes_;
  int64_t row_ = 0;
  int64_t offset_ = 0;
};

// Prefetches two lines for every four steps of a tile, spaced so that all the tiles on one panel cover the
// next. Fetching a tile's share at its start would overflow the miss buffers.
struct Trickle {
  const std::byte* next = nullptr;
  int64_t apart = 0;

  KERNLET_INLINE void fetch() {
    prefetch(next, 0);
    prefetch(next, apart);
    next += 2 * apart;
  }
};

template <class Math>
inline constexpr bool kTrickles = native::kBytes == 32 && std::is_same_v<typename Math::BStep, float>;

// sums[r][c] += a(r) * b(c), holding the shorter side in registers. Words are concealed, or GCC loads them
// again for each use.
template <class Math, int kRows, int kColumns, class Sums, class A, class B>
KERNLET_INLINE void outer_product(Sums (&sums)[kRows][kColumns], A a, B b) {
  if constexpr (kRows < kColumns) {
    decltype(a(0)) held[kRows];
    KERNLET_UNROLL
    for (int r = 0; r < kRows; ++r) {
      held[r] = a(r);
      if constexpr (Math::kStepValues > 1) native::conceal(held[r]);
    }
    KERNLET_UNROLL
    for (int c = 0; c < kColumns; ++c) {
      const auto column = b(c);
      KERNLET_UNROLL
      for (int r = 0; r < kRows; ++r)
        sums[r][c] = Math::multiply_add(sums[r][c], held[r], column, r * kColumns + c);
    }
  } else {
    decltype(b(0)) held[kColumns];
    KERNLET_UNROLL
    for (int c = 0; c < kColumns; ++c) {
      held[c] = b(c);
      if constexpr (Math::kStepValues > 1) native::conceal(held[c]);
    }
    KERNLET_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const auto row = a(r);
      KERNLET_UNROLL
      for (int c = 0; c < kColumns; ++c)
        sums[r][c] = Math::multiply_add(sums[r][c], row, held[c], r * kColumns + c);
    }
  }
}

// Tiles of one or two registers are also the tails, with only `count` columns: the second register then
// overlaps the first. A wide tile may span panels.
template <class Math, int kRows, int kRegisters, int kPanels = 1>
KERNLET_INLINE void tile(const Tiles& tiles, const std::byte* a, const std::byte* b, std::byte* out,
                         int64_t count, int64_t b_ahead, Trickle* trickle = nullptr) {
  using Sum = typename Math::Sum;
  using AStep = typename Math::AStep;
  constexpr int kWidth = kRegisterLanes<Sum>;
  constexpr int64_t kStepBytes = sizeof(typename Math::BStep) * kRegisters * kWidth;
  const int64_t stored = kRegisters == 1 ? count : kWidth, loaded = tiles.b.padded ? kWidth : stored;
  const int64_t apart = kRegisters == 2 && kPanels == 1 ? smaller(count - kWidth, kWidth) : kWidth;
  int64_t a_stride = tiles.a_stride, two_strides = 2 * a_stride;
  const int64_t b_stride = tiles.b.step_bytes, panel_bytes = tiles.b.panel_bytes,
                out_stride = tiles.sums_stride;
  const int64_t steps = ceil_div(tiles.depth, Math::kStepValues);

  Register<Sum> sums[kRows][kRegisters];
  const auto for_each_sum = [&](auto visit) KERNLET_LAMBDA_INLINE {
    std::byte* first = out;
    KERNLET_UNROLL
    for (int r = 0; r < kRows; ++r, first += out_stride) {
      // Or GCC works out every address ahead of the loop, and spills them.
      native::conceal_address(first);
      KERNLET_UNROLL
      for (int v = 0; v < kRegisters; ++v) visit(sums[r][v], reinterpret_cast<Sum*>(first) + v * apart);
    }
  };
  if (tiles.accumulate == Accumulate::resume) {
    for_each_sum([&](auto& sum, Sum* at) KERNLET_LAMBDA_INLINE { sum = load_register(at, stored); });
  } else {
    for_each_sum([&](auto& sum, Sum*) KERNLET_LAMBDA_INLINE { sum = Register<Sum>{}; });
    // Only a long tile leaves time for its outputs to arrive.
    if (steps >= 64) for_each_sum([&](auto&, Sum* at) KERNLET_LAMBDA_INLINE { prefetch(at, 0); });
  }

  // One pointer serves three rows, as an x86 load can add one stride or two to it beside an offset. Arm's
  // cannot, and it has the registers for a pointer each.
  constexpr int kShared = native::kHasLaneFactors ? 1 : 3, kPointers = ceil_div(kRows, kShared);
  const std::byte* rows[kPointers];
  KERNLET_UNROLL
  for (int p = 0; p < kPointers; ++p) rows[p] = a + kShared * p * a_stride;
  const auto advance = [&]<int kSteps, bool kPrefetches>() KERNLET_LAMBDA_INLINE {
    KERNLET_UNROLL
    for (int step = 0; step < kSteps; ++step) {
      // Or GCC keeps a stride plus each step's offset in a register of its own.
      if constexpr (kSteps > 1) {
        native::conceal_address(a_stride);
        native::conceal_address(two_strides);
      }
      KERNLET_UNROLL
      for (int phase = 0; phase < Math::kPhases; ++phase) {
        outer_product<Math>(
            sums,
            [&](int r) KERNLET_LAMBDA_INLINE {
              const int64_t offset = r % kShared == 0 ? 0 : r % kShared == 1 ? a_stride : two_strides;
              return native::factor(
                  load_as<AStep>(rows[r / kShared] + offset + step * sizeof(AStep) + phase * kPhaseBytes));
            },
            [&](int v) KERNLET_LAMBDA_INLINE {
              constexpr int kPerPanel = kRegisters / kPanels;
              const auto* panel =
                  reinterpret_cast<const typename Math::BStep*>(b + v / kPerPanel * panel_bytes);
              return Math::split(load_register(panel + v % kPerPanel * apart, loaded), phase);
            });
      }
      if constexpr (kPrefetches) {
        KERNLET_UNROLL
        for (int panel = 0; panel < kPanels; ++panel) {
          KERNLET_UNROLL
          for (int64_t line = 0; line < kStepBytes / kPanels; line += 64)
            prefetch(b + panel * panel_bytes + line, b_ahead);
        }
      }
      native::conceal_address(b += b_stride);
    }
    KERNLET_UNROLL
    for (const std::byte*& row : rows) native::conceal_address(row += kSteps * sizeof(AStep));
  };
  // Unrolling pays on cores that issue four instructions a cycle. It is kept to the tiles that do the
  // bulk of the work, to save build time.
  constexpr int kUnroll = kRegisters > 1 && kRows >= kTileRows - 1 ? 4 / Math::kPhases : 1;
  // Unless the plan says otherwise, one row, or two by several panels, are left to the CPU's own prefetcher.
  constexpr bool kPrefetches = kRows > (kPanels == 1 ? 1 : 2);
  int64_t left = steps;
  if constexpr (!kPrefetches && kPanels > 1 && native::kBytes == 64) {
    for (; tiles.aids_streams && left > 0; --left) advance.template operator()<1, true>();
  }
  // Three or four prefetches a step cost a twentieth, which a B in L1 can save.
  if constexpr (kUnroll == 4 && kStepBytes > 128) {
    for (; b_ahead == 0 && left >= kUnroll; left -= kUnroll) advance.template operator()<kUnroll, false>();
  }
  if constexpr (kTrickles<Math> && kRows > 2 && kRegisters == 2) {
    Trickle held = *trickle;
    for (; held.apart != 0 && left >= 4; left -= 4) {
      held.fetch();
      advance.template operator()<4, true>();
    }
    *trickle = held;
  }
  for (; left >= kUnroll; left -= kUnroll) advance.template operator()<kUnroll, kPrefetches>();
  for (; kUnroll > 1 && left > 0; --left) advance.template operator()<1, false>();

  if (tiles.accumulate == Accumulate::add) {
    for_each_sum([&](auto& sum, Sum* at) KERNLET_LAMBDA_INLINE { sum += load_register(at, stored); });
  }
  for_each_sum([&](auto& sum, Sum* at) KERNLET_LAMBDA_INLINE { store_register(at, sum, stored); });
}

// kRows rows by all the columns. A's rows stay in L1 while B passes.
template <class Math, int kRows>
[[gnu::noinline]] void sweep(const Tiles& tiles, int64_t row, Prefetcher& prefetcher, Trickle& trickle) {
  constexpr int kWidth = kRegisterLanes<typename Math::Sum>;
  const std::byte* a = tiles.a + row * tiles.a_stride;
  // Otherwise B is in L1, or in L2 and a few steps ahead is enough. More rows of a B in place would push
  // each other out of their few sets.
  const bool in_l1 = tiles.depth * tiles.b.step_bytes <= kL1Bytes / 2;
  const bool fetches_next_tile = row == 0 && tiles.b_ahead != 0;
  const int64_t b_ahead = fetches_next_tile ? tiles.b_ahead
                          : tiles.b.padded  ? 8 * tiles.b.step_bytes
                          : in_l1           ? 0
                                            : 4 * tiles.b.step_bytes;
  for (int64_t column = 0; column < tiles.columns;) {
    const std::byte* b = tiles.b.at(0, column, sizeof(typename Math::BStep));
    std::byte* out = tiles.sums + row * tiles.sums_stride + column * sizeof(typename Math::Sum);
    const int64_t left = smaller(tiles.columns - column, tiles.b.columns);
    prefetcher.fetch_portion();
    // Memory gives up to a quarter more to several panels of a constant than to one. A row or two take as
    // many as fit, and more rows as many as make the usual tile.
    constexpr int kPerPanel = kConstantPanelColumns / kWidth;
    constexpr int kWidest = smaller(16, (native::kRegisters - 4) / kRows);
    constexpr int kPanels = kRows <= 2 ? smaller(4, kWidest / kPerPanel) : kPanelRegisters / kPerPanel;
    if constexpr (kRows <= kTileRows && kPanels > 1) {
      if (tiles.b.columns == kConstantPanelColumns &&
          tiles.columns - column >= kPanels * kConstantPanelColumns) {
        prefetcher.fetch_portion();
        tile<Math, kRows, kPanels * kPerPanel, kPanels>(tiles, a, b, out, left,
                                                        fetches_next_tile ? kPanels * b_ahead : b_ahead);
        column += kPanels * kConstantPanelColumns;
        continue;
      }
    }
    // A row of four sums would wait half the time for its last FMAs.
    if constexpr (kRows == 1 && sizeof(typename Math::BStep) >= 4 && Math::kStepValues == 1) {
      if (!tiles.b.padded && left >= 8 * kWidth) {
        tile<Math, kRows, 8>(tiles, a, b, out, left, b_ahead);
        column += 8 * kWidth;
        continue;
      }
    }
    if constexpr (kPrefersTallTiles && Math::kStepValues == 1) {
      const bool is_tall_in_place = kRows == kTallTileRows && !tiles.b.padded && left != 4 * kWidth;
      if (left >= 3 * kWidth && (tiles.b.columns == 3 * kWidth || is_tall_in_place)) {
        prefetcher.fetch_portion();
        tile<Math, kRows, 3>(tiles, a, b, out, left, b_ahead);
        column += 3 * kWidth;
        continue;
      }
    }
    if constexpr (kTileFits<Math, kRows, 4>) {
      if (left >= 4 * kWidth) {
        prefetcher.fetch_portion();
        tile<Math, kRows, 4>(tiles, a, b, out, left, b_ahead);
        column += 4 * kWidth;
        continue;
      }
    } else if constexpr (kTileFits<Math, kRows, 3> && !kPrefersTallTiles) {
      // Three registers would straddle panels.
      if (!tiles.b.padded && left >= 3 * kWidth && left != 4 * kWidth) {
        tile<Math, kRows, 3>(tiles, a, b, out, left, b_ahead);
        column += 3 * kWidth;
        continue;
      }
    }
    if (left > kWidth) {
      tile<Math, kRows, 2>(tiles, a, b, out, left, b_ahead, &trickle);
      column += 2 * kWidth;
    } else {
      tile<Math, kRows, 1>(tiles, a, b, out, left, b_ahead);
      column += kWidth;
    }
  }
}

// How many of `left` rows the next group takes, so that groups of at most `most` come out even.
KERNLET_INLINE int64_t next_group(int64_t left, int64_t most) {
  return left <= most ? left : left <= 2 * most ? (left + 1) / 2 : left % most == 0 ? most : most - 1;
}

template <class Math>
void multiply_tiles(const Tiles& tiles) {
  constexpr int kWidth = kRegisterLanes<typename Math::Sum>;
  Prefetcher prefetcher(tiles.next_a, ceil_div(tiles.rows, kTileRows) * ceil_div(tiles.columns, 2 * kWidth));
  Trickle trickle;
  // A sweep is two tiles, and so fetches once for each step of the next panel.
  if (kTrickles<Math> && tiles.next_panel != nullptr)
    trickle = {tiles.next_panel, ceil_div(tiles.b.step_bytes, ceil_div(tiles.rows, kTileRows))};
  int64_t row = 0;
  // A constant's panel is only two AVX-512 registers wide, which leaves room for twice the rows. That loads
  // more for each product, so it is for a lone panel, and for half types, which it widens half as often.
  if constexpr (kTileFits<Math, 2 * kTileRows, 2> && 2 * kWidth == kConstantPanelColumns) {
    const bool suits = tiles.b.columns == kConstantPanelColumns &&
                       (tiles.columns < 2 * kConstantPanelColumns || sizeof(typename Math::BStep) == 2);
    for (; suits && row + 2 * kTileRows <= tiles.rows; row += 2 * kTileRows)
      sweep<Math, 2 * kTileRows>(tiles, row, prefetcher, trickle);
  }
  if constexpr (Math::kStepValues == 1 && kPrefersTallTiles) {
    const bool suits = tiles.b.columns == 3 * kWidth || !tiles.b.padded;
    // Up to 12 rows that are left make two even tiles.
    for (; suits && (tiles.rows - row == kTallTileRows || tiles.rows - row > 2 * kTileRows);
         row += kTallTileRows)
      sweep<Math, kTallTileRows>(tiles, row, prefetcher, trickle);
  } else if constexpr (Math::kStepValues == 1 && kTileFits<Math, kTallTileRows, 3>) {
    const int64_t left = tiles.rows - row;
    const bool suits = tiles.b.columns != 4 * kWidth && left < 5 * kTallTileRows && left % kTallTileRows == 0;
    for (; suits && row < tiles.rows; row += kTallTileRows)
      sweep<Math, kTallTileRows>(tiles, row, prefetcher, trickle);
  }
  while (row < tiles.rows) {
    const int64_t rows = next_group(tiles.rows - row, kTileRows);
    with_constant<kTileRows>(rows, [&]<int kRows>() { sweep<Math, kRows>(tiles, row, prefetcher, trickle); });
    row += rows;
  }
}

}  // namespace kernlet::KERNLET_TARGET
