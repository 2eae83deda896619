// What every elementwise loop shares: rows, broadcast values, alignment and tails.

#include "kernels/elementwise/casts.simd.h"

namespace kernlet {
namespace KERNLET_TARGET {
namespace {

using native::kBytes;
using native::kWidth;

// From this length on, a row repays the extra partial register that aligns its stores.
constexpr int64_t kAlignedLength = 1024;

// A register's lanes of any type.
struct Held {
  native::Ints half[2];
};

// Under a register of elements, from `first` on, by way of whole ones.
[[gnu::noinline]] void map_part(MapLoop loop, const Lanes* inputs, int count, std::byte* out,
                                int64_t out_size, int64_t first, int64_t length) {
  Held held[3], result;
  Lanes padded[3];
  for (int i = 0; i < count; ++i) {
    padded[i] = inputs[i];
    if (inputs[i].step == 0) continue;
    const std::byte* from = inputs[i].data + first * inputs[i].step;
    const int64_t bytes = length * inputs[i].step;
    held[i] = {{load_bytes(from, bytes),
                bytes > kBytes ? load_bytes(from + kBytes, bytes - kBytes) : native::Ints{}}};
    padded[i].data = reinterpret_cast<const std::byte*>(&held[i]);
  }
  loop(padded, reinterpret_cast<std::byte*>(&result), kWidth);
  const int64_t bytes = length * out_size;
  store_bytes(out + first * out_size, result.half[0], bytes);
  if (bytes > kBytes) store_bytes(out + first * out_size + kBytes, result.half[1], bytes - kBytes);
}

KERNLET_INLINE bool is_one_run(const Matrix& plane, int64_t columns) {
  return plane.row_stride == columns * plane.column_stride;
}

template <int kCount>
void map_rows(MapLoop loop, const Matrix* const* given, const Matrix& out, int64_t rows, int64_t columns) {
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

  const int64_t out_size = element_bytes(out.dtype), out_step = out.row_stride * out_size;
  const int size_bits = __builtin_ctzll(out_size);
  Held held[kCount];
  Lanes lanes[kCount];
  for (int64_t row = 0; row < rows; ++row) {
    KERNLET_UNROLL
    for (int i = 0; i < kCount; ++i) {
      lanes[i] = {inputs[i].data + row * inputs[i].row_stride * sizes[i], sizes[i]};
      if (inputs[i].column_stride != 0) continue;
      held[i].half[0] = held[i].half[1] = splat_element(lanes[i].data, sizes[i]);
      lanes[i] = {reinterpret_cast<const std::byte*>(&held[i]), 0};
    }
    std::byte* to = out.data + row * out_step;
    int64_t length = columns;
    if (const int64_t head = (-reinterpret_cast<uintptr_t>(to) >> size_bits) % kWidth;
        head > 0 && length >= kAlignedLength) {
      map_part(loop, lanes, kCount, to, out_size, 0, head);
      KERNLET_UNROLL
      for (Lanes& each : lanes) each.data += head * each.step;
      to += head * out_size;
      length -= head;
    }
    const int64_t whole = length & -int64_t{kWidth};
    loop(lanes, to, whole);
    if (whole < length) map_part(loop, lanes, kCount, to, out_size, whole, length - whole);
  }
}

void map_planes(MapLoop loop, const Matrix* const* inputs, int count, const Matrix& out, int64_t rows,
                int64_t columns) {
  (count == 1 ? map_rows<1> : count == 2 ? map_rows<2> : map_rows<3>)(loop, inputs, out, rows, columns);
}

}  // namespace
}  // namespace KERNLET_TARGET

KERNLET_EXPORT_LOOPS(MapLoops,
                     casts_among<float, Float16, BFloat16, double, int8_t, uint8_t, int32_t, int64_t, bool>(),
                     map_planes)

}  // namespace kernlet
