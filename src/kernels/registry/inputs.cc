#include "kernels/registry/inputs.h"

#include <cmath>
#include <cstring>

#include "core/os.h"
#include "kernels/common/views.h"
#include "kernels/quant/blocks.h"
#include "kernels/quant/format.h"

namespace kernlet {
namespace {

template <class Visit>
void for_each_element(const ConstView& view, const Visit& visit) {
  for (int64_t row = 0; row < row_count(view.shape); ++row) {
    const Row elements = row_at(view, row);
    for (int64_t column = 0; column < view.shape.last(); ++column) visit(tail_of(elements, column).data);
  }
}

}  // namespace

void set_element(void* element, DType dtype, double value) {
  const auto narrow = static_cast<float>(value);
  if (dtype == DType::f64) *static_cast<double*>(element) = value;
  if (dtype == DType::f32) *static_cast<float*>(element) = narrow;
  if (dtype == DType::f16) *static_cast<Float16*>(element) = to_float16(narrow);
  if (dtype == DType::bf16) *static_cast<BFloat16*>(element) = to_bfloat16(narrow);
  if (dtype == DType::i32) *static_cast<int32_t*>(element) = static_cast<int32_t>(value);
  if (dtype == DType::i64) *static_cast<int64_t*>(element) = static_cast<int64_t>(value);
}

Numbers numbers_of(const ConstView& view) {
  Numbers numbers;
  if (view.absent()) return numbers;
  for_each_element(view, [&](const void* element) {
    if (view.dtype == DType::f32) numbers.push_back(*static_cast<const float*>(element));
    if (view.dtype == DType::f64) numbers.push_back(*static_cast<const double*>(element));
    if (view.dtype == DType::i8) numbers.push_back(*static_cast<const int8_t*>(element));
    if (view.dtype == DType::i64)
      numbers.push_back(static_cast<double>(*static_cast<const int64_t*>(element)));
    if (view.dtype == DType::u8 || view.dtype == DType::boolean)
      numbers.push_back(*static_cast<const uint8_t*>(element));
    if (view.dtype == DType::i32) numbers.push_back(*static_cast<const int32_t*>(element));
    if (view.dtype == DType::f16) numbers.push_back(to_float(*static_cast<const Float16*>(element)));
    if (view.dtype == DType::bf16) numbers.push_back(to_float(*static_cast<const BFloat16*>(element)));
  });
  return numbers;
}

Numbers numbers_of(const ConstView& view, const Dims& shape) {
  if (view.absent()) return {};
  ConstView whole(view.data, view.dtype, shape, shape);
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const int own = axis + view.rank() - shape.rank();
    whole.strides[axis] = own < 0 || view.shape[own] == 1 ? 0 : view.strides[own];
  }
  return numbers_of(whole);
}

Numbers allowing_for_rounding(Numbers expected, const ConstView& result) {
  if (element_bytes(result.dtype) != 2) return expected;
  const int fraction_bits = result.dtype == DType::f16 ? 10 : 7,
            lowest_exponent = result.dtype == DType::f16 ? -14 : -126;
  const Numbers rounded = numbers_of(result);
  for (size_t i = 0; i < std::min(expected.size(), rounded.size()); ++i) {
    const double half_unit =
        std::ldexp(0.5, std::max(std::ilogb(expected[i]), lowest_exponent) - fraction_bits);
    expected[i] += std::clamp(rounded[i] - expected[i], -half_unit, half_unit);
  }
  return expected;
}

Numbers rounded_to_f32(Numbers numbers) {
  for (double& number : numbers) number = static_cast<float>(number);
  return numbers;
}

int64_t Inputs::between(int64_t lowest, int64_t highest) {
  return lowest + static_cast<int64_t>(random_.next() % static_cast<uint64_t>(highest - lowest + 1));
}

// The sum of four uniform numbers is close enough, and has the same bits everywhere.
float Inputs::next_gaussian() {
  const uint64_t bits = random_.next();
  const uint64_t sum = (bits & 0xffff) + (bits >> 16 & 0xffff) + (bits >> 32 & 0xffff) + (bits >> 48);
  return (static_cast<float>(sum) - 131070.0F) / 37837.2F;
}

std::span<std::byte> Inputs::bytes(int64_t count) {
  buffers_.push_back(os::allocate_guarded(count));
  std::memset(buffers_.back().get(), 0xff, count);
  return {buffers_.back().get(), static_cast<size_t>(count)};
}

View Inputs::output(const Dims& shape, DType dtype) {
  Dims strides = dense_strides(shape);
  int64_t first = 0, last = shape.product() - 1;
  if (one_in(4) && shape.rank() > 0 && shape.product() > 0) {
    // Column-major with gaps, and the first axis backwards.
    last = 0;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      strides[axis] = last + 2;
      last += (shape[axis] - 1) * strides[axis];
    }
    first = (shape[0] - 1) * strides[0];
    strides[0] = -strides[0];
  }
  return {bytes((last + 1) * element_bytes(dtype)).data() + first * element_bytes(dtype), dtype, shape,
          strides};
}

View Inputs::gaussian(const Dims& shape, float deviation, float mean) {
  return values(shape, one_in(4) ? static_cast<DType>(between(1, 2)) : DType::f32, deviation, mean);
}

Dims Inputs::broadcasting_to(const Dims& shape) {
  if (!one_in(2)) return shape;
  int64_t sizes[kMaxRank];
  size_t rank = 0;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const bool repeats = one_in(2);
    if (!repeats || rank > 0) sizes[rank++] = repeats ? 1 : shape[axis];
  }
  return Dims(std::span(sizes, rank));
}

View Inputs::values(const Dims& shape, DType dtype, float deviation, float mean) {
  const View view = output(shape, dtype);
  for_each_element(view, [&](void* element) {
    // The factor fills the low bits of an f64.
    const double factor = dtype == DType::f64 ? 0.999999937 : 1;
    if (element_bytes(dtype) > 1)
      return set_element(element, dtype, factor * (mean + deviation * next_gaussian()));
    *static_cast<std::byte*>(element) =
        static_cast<std::byte>(dtype == DType::boolean ? between(0, 3) > 0 : random_.next());
  });
  return view;
}

std::span<std::byte> Inputs::blocks(Format format, int64_t rows, int64_t columns) {
  const std::span<std::byte> stored = bytes(rows * row_bytes(format, columns));
  for (std::byte& byte : stored) byte = static_cast<std::byte>(random_.next());
  const int64_t size = info(format).block_bytes;
  for (std::byte* block = stored.data(); block < stored.data() + stored.size(); block += size) {
    if (is_float(format)) {
      set_element(block, dtype_of(format), next_gaussian());
    } else if (format == Format::q8_k) {
      auto& fields = *reinterpret_cast<BlockQ8K*>(block);
      fields.scale = next_gaussian();
      for (int run = 0; run < 16; ++run) fields.sums[run] = 0;
      for (int i = 0; i < BlockQ8K::kValues; ++i)
        fields.sums[i / 16] = static_cast<int16_t>(fields.sums[i / 16] + fields.codes[i]);
    } else if (format == Format::mxfp4) {
      *block = static_cast<std::byte>(between(118, 125));
    } else {
      const Float16 scales[] = {to_float16(next_gaussian() / 64), to_float16(next_gaussian() / 64)};
      std::memcpy(block + info(format).scale_offset, scales, info(format).has_min ? 4 : 2);
    }
  }
  return stored;
}

}  // namespace kernlet
