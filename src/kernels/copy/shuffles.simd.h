#pragma once

// Transposes, zips and unzips of elements of kSize bytes.

#include "kernels/common/counts.simd.h"
#include "simd/memory.h"

namespace kernlet::KERNLET_TARGET {

// Of a register's rows, piece p holds the square that starts kSide * p rows down. Perfect shuffles then
// transpose every square at once, and each register is a whole column.
template <int kSize>
KERNLET_INLINE void transpose_strip(const std::byte* from, int64_t from_stride,
                                    native::Ints (&columns)[16 / kSize]) {
  constexpr int kSide = 16 / kSize;
  KERNLET_UNROLL
  for (int i = 0; i < kSide; ++i)
    columns[i] = load_spaced_pieces(from + i * from_stride, kSide * from_stride);
  KERNLET_UNROLL
  for (int round = 0; round < __builtin_ctz(kSide); ++round) {
    native::Ints old[kSide];
    KERNLET_UNROLL
    for (int i = 0; i < kSide; ++i) old[i] = columns[i];
    KERNLET_UNROLL
    for (int i = 0; i < kSide / 2; ++i) {
      columns[2 * i] = native::zip<kSize, 0>(old[i], old[i + kSide / 2]);
      columns[2 * i + 1] = native::zip<kSize, 1>(old[i], old[i + kSide / 2]);
    }
  }
}

// to[r][c] = from[c][r], for at least 16 bytes of rows and a register of columns. Strides are in bytes. The
// last strip each way overlaps the one before it.
template <int kSize>
void transpose(const std::byte* from, int64_t from_stride, std::byte* to, int64_t to_stride, int64_t rows,
               int64_t columns) {
  constexpr int kSide = 16 / kSize, kWidth = native::kBytes / kSize;
  // A cache line of each source row is used up before the next rows come.
  constexpr int kBand = kCacheLine / kSize;
  for (int64_t band = 0; band < rows; band += kBand) {
    for (int64_t next_column = 0; next_column < columns; next_column += kWidth) {
      const int64_t column = smaller(next_column, columns - kWidth);
      for (int64_t next_row = band; next_row < smaller(band + kBand, rows); next_row += kSide) {
        const int64_t row = smaller(next_row, rows - kSide);
        native::Ints strip[kSide];
        transpose_strip<kSize>(from + column * from_stride + row * kSize, from_stride, strip);
        KERNLET_UNROLL
        for (int i = 0; i < kSide; ++i)
          native::store_as(to + (row + i) * to_stride + column * kSize, strip[i]);
      }
    }
  }
}

template <int kSize>
struct Elements {
  using Element = std::conditional_t<
      kSize == 1, uint8_t,
      std::conditional_t<kSize == 2, uint16_t, std::conditional_t<kSize == 4, uint32_t, uint64_t>>>;
  // NOLINTNEXTLINE(modernize-use-using): from an alias, GCC would drop the attribute
  typedef Element Lanes __attribute__((vector_size(native::kBytes)));
  static constexpr int kWidth = native::kBytes / kSize;

  template <int kFirst>
  KERNLET_INLINE static native::Ints alternate(native::Ints a, native::Ints b) {
    return native::Ints(every_other<kFirst>(Lanes(a), Lanes(b), std::make_integer_sequence<int, kWidth>()));
  }
};

template <int kSize, int kCount>
KERNLET_INLINE void unzip_registers(native::Ints (&v)[kCount]) {
  KERNLET_UNROLL
  for (int round = 0; round < kCount / 2; ++round) {
    native::Ints old[kCount];
    KERNLET_UNROLL
    for (int i = 0; i < kCount; ++i) old[i] = v[i];
    KERNLET_UNROLL
    for (int i = 0; i < kCount / 2; ++i) {
      v[i] = Elements<kSize>::template alternate<0>(old[2 * i], old[2 * i + 1]);
      v[i + kCount / 2] = Elements<kSize>::template alternate<1>(old[2 * i], old[2 * i + 1]);
    }
  }
}

template <int kSize, int kCount>
KERNLET_INLINE void zip_registers(native::Ints (&v)[kCount]) {
  if constexpr (kSize * kCount <= 16) {
    interleave<kSize>(v);
  } else {
    const native::Ints old[] = {v[0], v[1], v[2], v[3]};
    v[0] = native::zip<kSize, 0>(old[0], old[1]);
    v[1] = native::zip<kSize, 0>(old[2], old[3]);
    v[2] = native::zip<kSize, 1>(old[0], old[1]);
    v[3] = native::zip<kSize, 1>(old[2], old[3]);
  }
  order_pieces(v);
}

// Fetches what it writes kAhead bytes early.
template <bool kZips, int kSize, int kCount, int kAhead = 2048>
void zip_or_unzip(std::byte* joined, std::byte* const* given_parts, int64_t length) {
  constexpr int kWidth = native::kBytes / kSize;
  std::byte* parts[kCount];
  KERNLET_UNROLL
  for (int part = 0; part < kCount; ++part) parts[part] = given_parts[part];
  int64_t first = 0;
  for (; first + kWidth <= length; first += kWidth) {
    const auto place = [&](bool in_parts, int i) KERNLET_LAMBDA_INLINE {
      return in_parts ? parts[i] + first * kSize : joined + (first * kCount + i * kWidth) * kSize;
    };
    native::Ints v[kCount];
    KERNLET_UNROLL
    for (int i = 0; i < kCount; ++i) v[i] = native::load_as<native::Ints>(place(kZips, i));
    prefetch(place(kZips, 0), 2048);
    if constexpr (kZips) {
      zip_registers<kSize>(v);
    } else {
      unzip_registers<kSize>(v);
    }
    KERNLET_UNROLL
    for (int i = 0; i < kCount; ++i) {
      prefetch(place(!kZips, i), kAhead);
      native::store_as(place(!kZips, i), v[i]);
    }
  }
  for (; first < length; ++first) {
    KERNLET_UNROLL
    for (int i = 0; i < kCount; ++i) {
      std::byte *in_part = parts[i] + first * kSize, *in_joined = joined + (first * kCount + i) * kSize;
      __builtin_memcpy(kZips ? in_joined : in_part, kZips ? in_part : in_joined, kSize);
    }
  }
}

}  // namespace kernlet::KERNLET_TARGET
