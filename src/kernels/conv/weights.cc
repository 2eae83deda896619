#include "kernels/conv/weights.h"

#include <cmath>
#include <cstring>

#include "core/arena.h"
#include "kernels/common/views.h"
#include "kernlet/elementwise.h"
#include "kernlet/reduce.h"

namespace kernlet {
namespace {

// A panel's weights as [height, width, input, output].
ConstView panel_source(const ConstView& weight, const ConvWeightsOptions& options, const PackedConv& packed,
                       int64_t group, int64_t first, int64_t count) {
  const bool swapped = options.transposed && !packed.is_depthwise;
  const int input_axis = swapped ? 0 : 1, output_axis = 1 - input_axis;
  const ConstView of_group = slice(weight, 0, group * (swapped ? packed.inputs : packed.outputs),
                                   swapped ? packed.inputs : packed.outputs);
  return {slice(of_group, output_axis, first, count).data,
          weight.dtype,
          {packed.kernel[0], packed.kernel[1], packed.inputs, count},
          {weight.rank() == 4 ? weight.strides[2] : 0, weight.strides.last(), weight.strides[input_axis],
           weight.strides[output_axis]}};
}

// Rounds a panel to i8, by way of a few of its steps in f32. False if a weight is not finite.
bool quantize_panel(const ConstView& source, const View& panel, float* scales, Executor& executor) {
  const int64_t count = source.shape[3];
  constexpr int kAllButOutput[] = {0, 1, 2};
  float lowest[kConstantPanelColumns], divisors[kConstantPanelColumns];
  max(source, kAllButOutput, {scales, {count}}, executor);
  min(source, kAllButOutput, {lowest, {count}}, executor);
  for (int64_t channel = 0; channel < count; ++channel) {
    scales[channel] = std::max(scales[channel], -lowest[channel]) / 127;
    if (!std::isfinite(scales[channel])) return false;
    divisors[channel] = scales[channel] == 0 ? 1 : scales[channel];
  }
  constexpr int64_t kSteps = 128;
  float rounded[kSteps * kConstantPanelColumns];
  constexpr ChainStep kRound[] = {{Function::divide, {0, 1}}, {Function::round, {2}}};
  for (int64_t tap = 0; tap < source.shape[0] * source.shape[1]; ++tap) {
    for (int64_t first = 0; first < source.shape[2]; first += kSteps) {
      const auto part = [&](const auto& view) {
        return slice(slice(slice(view, 0, tap / source.shape[1], 1), 1, tap % source.shape[1], 1), 2, first,
                     smaller(kSteps, source.shape[2] - first));
      };
      const View buffer(rounded, part(source).shape);
      chain(std::array{part(source), ConstView(divisors, {count})}, kRound, buffer, executor);
      cast(buffer, part(panel), executor);
    }
  }
  return true;
}

}  // namespace

PackedConv::PackedConv(const Dims& shape, const ConvWeightsOptions& options)
    : format(options.format), groups(options.groups) {
  dense_strides(shape);
  require((shape.rank() == 3 || (shape.rank() == 4 && !options.transposed)) && shape.product() > 0 &&
              shape.product() <= int64_t{1} << 40,
          "ConvWeights: weight has shape ", shape, "; expected ",
          options.transposed ? "[in, out / groups, kernel]"
                             : "[out, in / groups, kernel] or [out, in / groups, height, width]",
          ", with 1 to 2^40 elements");
  require_type("ConvWeights", "format", format, {DType::f32, DType::bf16, DType::i8});
  require(groups >= 1 && shape[0] % groups == 0, "ConvWeights: ", groups,
          " groups; expected a number that divides the ", shape[0], options.transposed ? " input" : " output",
          " channels");
  inputs = options.transposed ? shape[0] / groups : shape[1];
  outputs = options.transposed ? shape[1] : shape[0] / groups;
  kernel[0] = shape.rank() == 4 ? shape[2] : 1;
  kernel[1] = shape.last();
  is_depthwise = inputs == 1 && outputs == 1 && groups > 1;
  if (is_depthwise) std::swap(groups, outputs);
}

PackedConv::PackedConv(const ConvWeights& weights) : PackedConv(weights.shape_, weights.options_) {
  data = weights.data_.get();
}

int64_t ConvWeights::storage_bytes(const Dims& shape, const ConvWeightsOptions& options) {
  const PackedConv packed(shape, options);
  return packed.scales_offset() + packed.groups * packed.outputs * int64_t{sizeof(float)} + kAlignment;
}

ConvWeights::ConvWeights(const ConstView& weight, const ConvWeightsOptions& options,
                         std::span<std::byte> storage, Executor& executor)
    : shape_(weight.shape), options_(options) {
  require_valid("ConvWeights", "weight", weight);
  data_ = borrow_or_allocate("ConvWeights", storage, storage_bytes(shape_, options), true);
  require_apart("ConvWeights", "weight", weight, {storage.data(), DType::u8, {std::ssize(storage)}, {1}},
                "storage");
  const PackedConv packed(*this);
  std::atomic<bool> is_finite = true;
  parallel_for(
      executor, team_size(executor, shape_.product()), packed.groups * packed.panels(),
      [&](int64_t begin, int64_t end, int) {
        for (int64_t index = begin; index < end; ++index) {
          const int64_t group = index / packed.panels(),
                        first = index % packed.panels() * kConstantPanelColumns;
          const ConstView source = panel_source(weight, options, packed, group, first,
                                                smaller(kConstantPanelColumns, packed.outputs - first));
          const View panel(
              packed.panel(group, first), packed.format, source.shape,
              dense_strides({source.shape[0], source.shape[1], source.shape[2], kConstantPanelColumns}));
          if (source.shape[3] < kConstantPanelColumns) std::memset(panel.data, 0, packed.panel_bytes());
          if (packed.format != DType::i8) {
            cast(source, panel, this_thread());
          } else if (!quantize_panel(source, panel, packed.scales() + group * packed.outputs + first,
                                     this_thread())) {
            is_finite = false;
          }
        }
      });
  require(is_finite, "ConvWeights: a weight is not finite, so it cannot be rounded to int8");
}

}  // namespace kernlet
