#pragma once

// Copies a block of floats with any strides into panels, converting it on the way. The last register
// of each row is padded with zeros.

#include "kernels/common/counts.simd.h"
#include "kernels/matmul/loops.h"
#include "simd/memory.h"

namespace kernlet::KERNLET_TARGET {

// Whole runs of kRun registers must not straddle panels.
template <class From, class To, int kRun = 2>
void pack_by_rows(const Matrix& from, int64_t rows, int64_t columns, const Panels& given) {
  constexpr int kWidth = kRegisterLanes<From>;
  // Rows are short, so the CPU's own prefetcher would start over on each. Four at a time keep more lines of
  // a cold matrix in flight, and fill a run of each panel; sixteen are slower.
  constexpr int64_t kGroup = 4;
  const Panels to = given;
  const int64_t stride = from.column_stride, row_stride = from.row_stride, ahead = kGroup * from.row_bytes();
  const int64_t whole = stride == 1 ? columns / (kRun * kWidth) * (kRun * kWidth) : 0;
  for (int64_t row = 0; row < rows; row += kGroup) {
    const auto* first = reinterpret_cast<const From*>(from.data) + row * row_stride;
    const int64_t count = smaller(kGroup, rows - row);
    for (int64_t column = 0; column < whole; column += kRun * kWidth) {
      std::byte* panel = to.at(row, column, sizeof(To));
      for (int64_t i = 0; i < count; ++i) {
        const From* source = first + i * row_stride + column;
        auto* target = reinterpret_cast<To*>(panel + i * to.step_bytes);
        prefetch(source, ahead);
        if constexpr (kRun * kWidth * sizeof(From) > 64) prefetch(source, ahead + 64);
        KERNLET_UNROLL
        for (int v = 0; v < kRun; ++v)
          store_register(target + v * kWidth, load_register(source + v * kWidth));
      }
    }
    for (int64_t i = 0; whole < columns && i < count; ++i) {
      for (int64_t column = whole; column < columns; column += kWidth) {
        store_register(reinterpret_cast<To*>(to.at(row + i, column, sizeof(To))),
                       load_strided(first + i * row_stride + column * stride, stride, columns - column));
      }
    }
  }
}

// Reads a register's worth of columns, `stride` apart, and writes `rows` rows. Reads whole pieces.
template <class Wide, class To>
KERNLET_INLINE void transpose_columns(const Wide* columns, int64_t stride, int64_t rows, std::byte* to,
                                      int64_t step_bytes) {
  constexpr int kSide = 16 / sizeof(Wide);
  for (int64_t row = 0; row < rows; row += kSide) {
    native::Ints square[kSide];
    KERNLET_UNROLL
    for (int i = 0; i < kSide; ++i) square[i] = load_spaced_pieces(columns + i * stride + row, 16 * stride);
    interleave<sizeof(Wide)>(square);
    KERNLET_UNROLL
    for (int i = 0; i < kSide; ++i) {
      if (row + i < rows)
        store_register(reinterpret_cast<To*>(to + (row + i) * step_bytes), Register<Wide>(square[i]));
    }
  }
}

// Fills `wanted` values of a buffer, up to a whole register: the `present` ones, then zeros.
template <class From, class Wide>
KERNLET_INLINE void stage(Wide* buffer, const From* values, int64_t wanted, int64_t present) {
  int64_t i = 0;
  for (; i + kRegisterLanes<Wide> <= present; i += kRegisterLanes<Wide>)
    store_register(buffer + i, load_register(values + i));
  for (; i < wanted; i += kRegisterLanes<Wide>)
    store_register(buffer + i, i < present ? load_register(values + i, present - i) : Register<Wide>{});
}

// For contiguous columns.
template <class From, class Wide, class To>
void pack_by_columns(const Matrix& from, int64_t rows, int64_t columns, const Panels& given) {
  constexpr int kWidth = kRegisterLanes<From>;
  constexpr int64_t kRun = 64, kSide = 16 / sizeof(Wide);
  const Panels to = given;
  const int64_t stride = from.column_stride;
  for (int64_t column = 0; column < columns; column += kWidth) {
    const int64_t count = smaller(kWidth, columns - column);
    for (int64_t row = 0; row < rows; row += kRun) {
      const auto* source = reinterpret_cast<const From*>(from.data) + column * stride + row;
      const int64_t length = smaller(kRun, rows - row);
      for (int64_t line = 0; column + kWidth < columns && line < kWidth; ++line) {
        for (int64_t byte = 0; byte < length * int64_t{sizeof(From)}; byte += 64)
          prefetch(source, (kWidth + line) * stride * int64_t{sizeof(From)} + byte);
      }
      std::byte* target = to.at(row, column, sizeof(To));
      if constexpr (sizeof(From) == sizeof(Wide)) {
        if (count == kWidth && length % kSide == 0) {
          transpose_columns<Wide, To>(source, stride, length, target, to.step_bytes);
          continue;
        }
      }
      // Half types and edges go through a buffer.
      alignas(64) Wide staged[kRun * kWidth];
      for (int64_t line = 0; line < kWidth; ++line)
        stage(staged + line * kRun, source + smaller(line, count - 1) * stride, length,
              line < count ? length : 0);
      transpose_columns<Wide, To>(staged, kRun, length, target, to.step_bytes);
    }
  }
}

inline constexpr int kShortColumn = 8;

// For short columns that lie end to end, and so can be read as one run.
template <class From, class Wide, class To, int kRows>
void pack_short_columns(const Matrix& from, int64_t columns, const Panels& given) {
  constexpr int kWidth = kRegisterLanes<From>;
  constexpr int64_t kRun = 128;
  const Panels to = given;
  int64_t first = 0;
  // Pairs come apart in one shuffle for each register.
  for (; kRows == 2 && first + kWidth <= columns; first += kWidth) {
    const auto* pairs = reinterpret_cast<const From*>(from.data) + 2 * first;
    const Register<Wide> low = load_register(pairs), high = load_register(pairs + kWidth);
    std::byte* target = to.at(0, first, sizeof(To));
    constexpr std::make_integer_sequence<int, kWidth> kAll;
    store_register(reinterpret_cast<To*>(target), every_other<0>(low, high, kAll));
    store_register(reinterpret_cast<To*>(target + to.step_bytes), every_other<1>(low, high, kAll));
  }
  // A column's last piece reaches into what follows.
  alignas(64) Wide staged[kRun * kRows + kWidth];
  for (; first < columns; first += kRun) {
    const int64_t count = smaller(kRun, columns - first);
    stage(staged, reinterpret_cast<const From*>(from.data) + first * kRows,
          round_up(count, kWidth) * kRows + kWidth, count * kRows);
    for (int64_t column = 0; column < count; column += kWidth)
      transpose_columns<Wide, To>(staged + column * kRows, kRows, kRows, to.at(0, first + column, sizeof(To)),
                                  to.step_bytes);
  }
}

// `Wide` is the type that From is computed in.
template <class From, class Wide, class To>
void pack_floats(const Matrix& from, int64_t rows, int64_t columns, const Panels& to) {
  if (from.row_stride != 1 || from.column_stride == 1 || rows == 1) {
    if constexpr (kHasTriplePanels) {
      if (to.columns == 3 * kRegisterLanes<Wide>) return pack_by_rows<From, To, 3>(from, rows, columns, to);
    }
    return pack_by_rows<From, To>(from, rows, columns, to);
  }
  if (from.column_stride != rows || rows > kShortColumn)
    return pack_by_columns<From, Wide, To>(from, rows, columns, to);
  with_constant<kShortColumn>(
      rows, [&]<int kRows>() { pack_short_columns<From, Wide, To, kRows>(from, columns, to); });
}

}  // namespace kernlet::KERNLET_TARGET
