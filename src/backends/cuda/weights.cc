#include "backends/cuda/weights.h"

#include <numeric>

#include "core/arithmetic.h"
#include "kernels/common/views.h"

namespace kernlet::cuda {
namespace {

// Weights pass through the host's memory this much at a time.
constexpr int64_t kSliceBytes = int64_t{8} << 20;
// Of a row. A tile's offsets then fit an int.
constexpr int64_t kMaxRowValues = int64_t{1} << 28;
constexpr int64_t kMaxOutputs = int64_t{1} << 30;

struct Layout {
  int64_t phases, outputs, height, width, inputs;
  bool is_bf16;
};

// fill(phase, first output, rows) writes [outputs, height, width, inputs], over zeros.
template <class Fill>
PackedWeights pack(const Layout& layout, Queue& queue, const Fill& fill) {
  const DType type = layout.is_bf16 ? DType::bf16 : DType::f32;
  const int64_t taps = layout.height * layout.width,
                depth = round_up(layout.inputs, 16 / element_bytes(type)),
                row_bytes = taps * depth * element_bytes(type);
  require(taps <= kMaxTaps, "cuda: a kernel of ", taps, " taps; expected at most ", kMaxTaps);
  require(layout.outputs * layout.inputs > 0 && taps * depth <= kMaxRowValues &&
              layout.phases * layout.outputs <= kMaxOutputs,
          "cuda: weights for ", layout.outputs, " outputs of ", taps * layout.inputs,
          " inputs; expected 1 to 2^30 and 1 to 2^28");
  std::byte* packed = queue.allocate((layout.phases * layout.outputs + kSpareRows) * row_bytes);
  const int64_t slice = std::clamp<int64_t>(kSliceBytes / row_bytes, 1, layout.outputs);
  std::vector<std::byte> rows;
  for (int64_t phase = 0; phase < layout.phases; ++phase) {
    rows.assign(slice * row_bytes, {});
    for (int64_t first = 0; first < layout.outputs; first += slice) {
      const int64_t count = smaller(slice, layout.outputs - first);
      fill(phase, first,
           View(rows.data(), type, {count, layout.height, layout.width, layout.inputs},
                {taps * depth, layout.width * depth, depth, 1}));
      queue.write(std::span(rows).first(count * row_bytes),
                  packed + (phase * layout.outputs + first) * row_bytes);
    }
  }
  return {packed,
          static_cast<int>(layout.outputs),
          static_cast<int>(taps),
          static_cast<int>(layout.inputs),
          static_cast<int>(depth),
          layout.is_bf16,
          static_cast<int>(layout.phases)};
}

}  // namespace

PackedWeights pack_matrix(const Weights& weights, Queue& queue, Executor& executor) {
  const Layout layout{1, weights.rows(), 1, 1, weights.columns(), weights.format() == Format::bf16};
  return pack(layout, queue, [&](int64_t, int64_t first, const View& rows) {
    std::vector<int32_t> ids(rows.shape[0]);
    std::iota(ids.begin(), ids.end(), first);
    embedding(ids, weights, {rows.data, rows.dtype, {rows.shape[0], rows.shape[3]}, {rows.strides[0], 1}},
              executor);
  });
}

PackedWeights pack_array(const ConstView& weight, const ConvSteps& steps, DType format, Queue& queue,
                         Executor& executor) {
  const int output_axis = steps.transposed ? 1 : 0, input_axis = 1 - output_axis;
  const int64_t phases = steps.transposed ? steps.stride : 1,
                width = weight.rank() > 2 ? weight.shape.last() : 1;
  const ConstView by_taps(
      weight.data, weight.dtype,
      {weight.shape[output_axis], weight.rank() == 4 ? weight.shape[2] : 1, width, weight.shape[input_axis]},
      {weight.strides[output_axis], weight.rank() == 4 ? weight.strides[2] : 0, weight.strides.last(),
       weight.strides[input_axis]});
  const Layout layout{phases,           by_taps.shape[0],     by_taps.shape[1], ceil_div(width, phases),
                      by_taps.shape[3], format == DType::bf16};
  return pack(layout, queue, [&](int64_t phase, int64_t first, const View& rows) {
    const int64_t first_tap = (phase + steps.padding) % phases,
                  taps = ceil_div(larger(width - first_tap, 0), phases);
    ConstView source = slice(slice(by_taps, 0, first, rows.shape[0]), 2, first_tap, taps);
    source.strides[2] *= phases;
    cast(source, slice(rows, 2, 0, taps), executor);
  });
}

}  // namespace kernlet::cuda
