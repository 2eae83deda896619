#include "kernels/copy/loops.h"

#include "kernels/copy/shuffles.simd.h"

namespace kernlet {
namespace KERNLET_TARGET {
namespace {

using native::Ints;
using native::kBytes;
using native::load_as;
using native::store_as;

// From here on, a call to memcpy costs less than the loop's unaligned stores do.
constexpr int64_t kLongRowBytes = 1024;

// A plane in bytes.
struct Bytes {
  std::byte* data;
  int64_t row;
  int64_t column;
};

KERNLET_INLINE Bytes bytes_of(const Matrix& matrix, int64_t size) {
  return {matrix.data, matrix.row_stride * size, matrix.column_stride * size};
}

template <class Body>
KERNLET_INLINE void with_size(int64_t size, Body body) {
  with_constant<4>(__builtin_ctzll(size) + 1,
                   [&]<int kBit>() { body.template operator()<1 << (kBit - 1)>(); });
}

// Rows of kPiece to twice as many bytes are two moves, which may overlap.
template <int kPiece>
void copy_short_rows(Bytes from, Bytes to, int64_t rows, int64_t bytes) {
  if constexpr (kPiece > 1) {
    if (bytes < kPiece) return copy_short_rows<kPiece / 2>(from, to, rows, bytes);
  }
  for (int64_t row = 0; row < rows; ++row) {
    __builtin_memcpy(to.data + row * to.row, from.data + row * from.row, kPiece);
    if (bytes > kPiece)
      __builtin_memcpy(to.data + row * to.row + bytes - kPiece, from.data + row * from.row + bytes - kPiece,
                       kPiece);
  }
}

// Writes at least a register of bytes. The last register overlaps the one before it.
template <class Source>
KERNLET_INLINE void write_row(std::byte* to, int64_t bytes, Source source) {
  for (int64_t at = 0; at < bytes - kBytes; at += kBytes) {
    Ints values = source(at);
    // Or GCC turns the loop into the call that it is here to save.
    native::conceal(values);
    store_as(to + at, values);
  }
  store_as(to + bytes - kBytes, source(bytes - kBytes));
}

void copy_rows(Bytes from, Bytes to, int64_t rows, int64_t bytes) {
  if (bytes < kBytes) return copy_short_rows<kBytes / 2>(from, to, rows, bytes);
  for (int64_t row = 0; row < rows; ++row) {
    const std::byte* source = from.data + row * from.row;
    if (bytes >= kLongRowBytes) {
      __builtin_memcpy(to.data + row * to.row, source, bytes);
    } else {
      write_row(to.data + row * to.row, bytes,
                [&](int64_t at) KERNLET_LAMBDA_INLINE { return load_as<Ints>(source + at); });
    }
  }
}

void fill_rows(Bytes from, Bytes to, int64_t rows, int64_t bytes) {
  for (int64_t row = 0; row < rows; ++row) {
    const Ints value = splat_element(from.data + row * from.row, to.column);
    if (bytes < kBytes) {
      store_bytes(to.data + row * to.row, value, bytes);
    } else {
      write_row(to.data + row * to.row, bytes, [&](int64_t) KERNLET_LAMBDA_INLINE { return value; });
    }
  }
}

template <bool kZips>
void zip_any(std::byte* joined, std::byte* const* parts, int count, int64_t size, int64_t length) {
  with_size(size, [&]<int kSize>() {
    (count == 2 ? zip_or_unzip<kZips, kSize, 2> : zip_or_unzip<kZips, kSize, 4>)(joined, parts, length);
  });
}

void repeat_plane(const Matrix& source, const Matrix& target, int64_t rows, int64_t columns, int count) {
  // Nearly all the traffic is writes. Into 16 MB, this gains a quarter over 2 KB.
  constexpr int kAhead = 8192;
  with_size(element_bytes(target.dtype), [&]<int kSize>() {
    const Bytes from = bytes_of(source, kSize), to = bytes_of(target, kSize);
    for (int64_t row = 0; row < rows; ++row) {
      std::byte* const run = from.data + row * from.row;
      std::byte* const parts[kMaxZipped] = {run, run, run, run};
      (count == 2 ? zip_or_unzip<true, kSize, 2, kAhead>
                  : zip_or_unzip<true, kSize, 4, kAhead>)(to.data + row * to.row, parts, columns);
    }
  });
}

// Whether a plane is 2 or 4 columns with no gaps.
KERNLET_INLINE bool is_joined(Bytes plane, int64_t columns, int64_t size) {
  return (columns == 2 || columns == 4) && plane.column == size && plane.row == columns * size;
}

template <bool kZips>
KERNLET_INLINE void zip_columns(std::byte* joined, Bytes apart, int64_t rows, int64_t columns, int64_t size) {
  std::byte* parts[kMaxZipped];
  for (int64_t column = 0; column < columns; ++column) parts[column] = apart.data + column * apart.column;
  zip_any<kZips>(joined, parts, static_cast<int>(columns), size, rows);
}

KERNLET_INLINE Bytes transposed(Bytes plane) { return {plane.data, plane.column, plane.row}; }

template <int kSize>
void copy_strided(Bytes from, Bytes to, int64_t rows, int64_t columns) {
  if (from.row == kSize && to.column == kSize && rows >= 16 / kSize && columns >= kBytes / kSize)
    return transpose<kSize>(from.data, from.column, to.data, to.row, rows, columns);
  // The longer side goes inside.
  if (columns < 8 && rows > columns)
    return copy_strided<kSize>(transposed(from), transposed(to), columns, rows);
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column)
      __builtin_memcpy(to.data + row * to.row + column * to.column,
                       from.data + row * from.row + column * from.column, kSize);
  }
}

void copy_plane(const Matrix& source, const Matrix& target, int64_t rows, int64_t columns) {
  const int64_t size = element_bytes(target.dtype);
  const Bytes from = bytes_of(source, size), to = bytes_of(target, size);
  if (rows == 0 || columns == 0) return;
  if (to.column != size && to.row == size && rows > 1)
    return copy_plane(source.transposed(), target.transposed(), columns, rows);
  if (to.column == size) {
    if (from.column == size) return copy_rows(from, to, rows, columns * size);
    if (from.row == size && is_joined(to, columns, size))
      return zip_columns<true>(to.data, from, rows, columns, size);
    if (from.column == 0) return fill_rows(from, to, rows, columns * size);
    if (is_joined(transposed(from), rows, size))
      return zip_columns<false>(from.data, transposed(to), columns, rows, size);
  }
  with_size(size, [&]<int kSize>() { copy_strided<kSize>(from, to, rows, columns); });
}

// Only whole cache lines are streamed: a part of one would cost more than it saves.
void stream_plane(const Matrix& source, const Matrix& target, int64_t rows, int64_t columns) {
  const int64_t size = element_bytes(target.dtype), bytes = columns * size;
  for (int64_t row = 0; row < rows; ++row) {
    std::byte *from = source.data + row * source.row_stride * size,
              *to = target.data + row * target.row_stride * size;
    int64_t done = smaller(bytes, static_cast<int64_t>(-reinterpret_cast<uintptr_t>(to) % kCacheLine));
    if (done > 0) copy_rows({from, 0, 0}, {to, 0, 0}, 1, done);
    for (; done + kCacheLine <= bytes; done += kCacheLine) {
      KERNLET_UNROLL
      for (int at = 0; at < kCacheLine; at += kBytes)
        native::stream(to + done + at, load_as<Ints>(from + done + at));
    }
    if (done < bytes) copy_rows({from + done, 0, 0}, {to + done, 0, 0}, 1, bytes - done);
  }
}

void finish_streams() { native::finish_streaming(); }

}  // namespace
}  // namespace KERNLET_TARGET

KERNLET_EXPORT_LOOPS(CopyLoops, copy_plane, stream_plane, finish_streams, repeat_plane, zip_any<true>,
                     zip_any<false>)

}  // namespace kernlet
