// What every elementwise loop shares: rows, broadcast values, alignment, streaming and tails.

#include "kernels/elementwise/casts.simd.h"

namespace kernlet {
namespace KERNLET_TARGET {
namespace {

using native::kBytes;

// From this length on, a row repays the extra partial vector that aligns its stores.
constexpr int64_t kAlignedLength = 1024;
// Results that a loop cannot stream itself wait in a buffer of this size. With a larger one, the arithmetic
// and the stores overlap less.
constexpr int64_t kStreamedBytes = 1024;

// 16 elements of any type.
struct Held {
  native::Ints part[2 * kLanes / native::kWidth];
};

// Under 16 elements, by way of a whole vector.
[[gnu::noinline]] void map_part(MapLoop loop, const Lanes* inputs, int count, std::byte* out,
                                int64_t out_size, int64_t length) {
  Held held[3], result;
  Lanes padded[3];
  for (int i = 0; i < count; ++i) {
    padded[i] = inputs[i];
    if (inputs[i].step == 0) continue;
    const int64_t bytes = length * inputs[i].step;
    for (int64_t at = 0; at < kLanes * inputs[i].step; at += kBytes)
      held[i].part[at / kBytes] = at < bytes ? load_bytes(inputs[i].data + at, bytes - at) : native::Ints{};
    padded[i].data = reinterpret_cast<const std::byte*>(&held[i]);
  }
  loop(padded, reinterpret_cast<std::byte*>(&result), kLanes, Traffic::plain);
  for (int64_t at = 0; at < length * out_size; at += kBytes)
    store_bytes(out + at, result.part[at / kBytes], length * out_size - at);
}

// One row's operands, from some element on.
template <int kCount>
struct Cursor {
  MapLoop loop;
  Lanes inputs[kCount];
  std::byte* out;
  int64_t out_size;
  Traffic traffic;

  KERNLET_INLINE void skip(int64_t length) {
    KERNLET_UNROLL
    for (Lanes& each : inputs) each.data += length * each.step;
    out += length * out_size;
  }

  KERNLET_INLINE void map(int64_t length) {
    const int64_t whole = length & -int64_t{kLanes};
    loop(inputs, out, whole, traffic);
    skip(whole);
    if (whole == length) return;
    map_part(loop, inputs, kCount, out, out_size, length - whole);
    skip(length - whole);
  }

  // `out` is at the start of a cache line.
  KERNLET_INLINE void stream_from_buffer(int64_t length) {
    native::Ints buffer[kStreamedBytes / kBytes];
    loop(inputs, reinterpret_cast<std::byte*>(buffer), length, Traffic::prefetched);
    for (int64_t at = 0; at < length * out_size; at += kBytes) native::stream(out + at, buffer[at / kBytes]);
    skip(length);
  }
};

KERNLET_INLINE bool is_one_run(const Matrix& plane, int64_t columns) {
  return plane.row_stride == columns * plane.column_stride;
}

template <int kCount>
void map_rows(MapLoop loop, const Matrix* const* given, const Matrix& out, int64_t rows, int64_t columns,
              Traffic traffic) {
  const bool buffers = traffic == Traffic::streamed_from_buffer;
  Matrix inputs[kCount];
  int64_t sizes[kCount];
  bool merges = is_one_run(out, columns);
  KERNLET_UNROLL
  for (int i = 0; i < kCount; ++i) {
    inputs[i] = *given[i];
    sizes[i] = element_bytes(inputs[i].dtype);
    merges = merges && is_one_run(inputs[i], columns);
  }
  if (merges) {
    columns *= rows;
    rows = 1;
  }

  const int64_t out_size = element_bytes(out.dtype);
  const int size_bits = __builtin_ctzll(out_size);
  Held held[kCount];
  Cursor<kCount> cursor{loop, {}, nullptr, out_size, buffers ? Traffic::prefetched : traffic};
  for (int64_t row = 0; row < rows; ++row) {
    KERNLET_UNROLL
    for (int i = 0; i < kCount; ++i) {
      cursor.inputs[i] = {inputs[i].data + row * inputs[i].row_stride * sizes[i], sizes[i]};
      if (inputs[i].column_stride != 0) continue;
      const native::Ints value = splat_element(cursor.inputs[i].data, sizes[i]);
      KERNLET_UNROLL
      for (native::Ints& part : held[i].part) part = value;
      cursor.inputs[i] = {reinterpret_cast<const std::byte*>(&held[i]), 0};
    }
    cursor.out = out.data + row * out.row_stride * out_size;
    int64_t left = columns;
    if (left >= kAlignedLength || traffic >= Traffic::streamed) {
      const int64_t head = smaller(
          left, static_cast<int64_t>(-reinterpret_cast<uintptr_t>(cursor.out) % kCacheLine) >> size_bits);
      cursor.map(head);
      left -= head;
    }
    for (int64_t length = 0;
         buffers &&
         (length = smaller(kStreamedBytes >> size_bits, left & -larger(kLanes, kCacheLine >> size_bits))) > 0;
         left -= length)
      cursor.stream_from_buffer(length);
    cursor.map(left);
  }
}

void map_planes(MapLoop loop, const Matrix* const* inputs, int count, const Matrix& out, int64_t rows,
                int64_t columns, Traffic traffic) {
  (count == 1   ? map_rows<1>
   : count == 2 ? map_rows<2>
                : map_rows<3>)(loop, inputs, out, rows, columns, traffic);
}

}  // namespace
}  // namespace KERNLET_TARGET

KERNLET_EXPORT_LOOPS(MapLoops,
                     casts_among<float, Float16, BFloat16, double, int8_t, uint8_t, int32_t, int64_t, bool>(),
                     map_planes)

}  // namespace kernlet
