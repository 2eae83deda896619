// Convolution and pooling.

#include "core/arithmetic.h"
#include "kernels/conv/arguments.h"
#include "kernlet/conv.h"
#include "onnx/operator.h"

namespace kernlet::onnx {
namespace {

// The attributes that say how a window moves.
class WindowAttributes {
 public:
  WindowAttributes(NodeReader& node, int count) : count_(count), padding_(node.text("auto_pad", "NOTSET")) {
    require(count == 1 || count == 2, "its window has ", count, " axes; one and two are taken");
    require(padding_ == "NOTSET" || padding_ == "VALID" || pads_to_fit(), "auto_pad is ", padding_);
    const auto list = [&](const char* name, int length, int64_t lowest) {
      Dims values = node.integers(name);
      const bool is_given = values.rank() > 0;
      while (!is_given && values.rank() < length) values = inserted(values, 0, lowest);
      require(values.rank() == length && std::ranges::min(span_of(values)) >= lowest &&
                  std::ranges::max(span_of(values)) <= kMaxWindowSetting,
              name, " is ", values, "; ", length, " numbers from ", lowest, " to ", kMaxWindowSetting,
              " are taken");
      return values;
    };
    const Dims strides = list("strides", count, 1), dilations = list("dilations", count, 1),
               pads = list("pads", 2 * count, 0);
    require(padding_ == "NOTSET" || std::ranges::max(span_of(pads)) == 0, "it has both pads and auto_pad");
    for (int axis = 0; axis < count; ++axis)
      axes_[axis] = {strides[axis], dilations[axis], pads[axis], pads[count + axis]};
  }

  bool pads_to_fit() const { return padding_ == "SAME_UPPER" || padding_ == "SAME_LOWER"; }

  // `taps` ends with the window's sizes.
  std::array<WindowAxis, 2> axes(const Dims& x, const Dims& taps) const {
    std::array<WindowAxis, 2> axes = axes_;
    for (int index = 0; index < count_ && pads_to_fit(); ++index) {
      WindowAxis& axis = axes[index];
      const int64_t size = x[index + 2], span = (taps[taps.rank() - count_ + index] - 1) * axis.dilation + 1,
                    total = larger(0, (ceil_div(size, axis.stride) - 1) * axis.stride + span - size);
      axis.pad_before = (total + (padding_ == "SAME_LOWER" ? 1 : 0)) / 2;
      axis.pad_after = total - axis.pad_before;
    }
    return axes;
  }

 private:
  int count_;
  std::string padding_;
  std::array<WindowAxis, 2> axes_;
};

template <bool kTransposed>
Compute build_conv(NodeReader& node) {
  const int count = node.known_rank(1) - 2;
  const WindowAttributes window(node, count);
  const Dims taps = node.integers("kernel_shape"),
             extra = kTransposed ? node.integers("output_padding") : Dims{};
  if (kTransposed) {
    const WindowAxis axis = window.axes({}, {1, 1})[0];
    require(count == 1 && !window.pads_to_fit(), "it is taken with one axis and given pads");
    require(extra.rank() <= 1 && extra[0] >= 0 && extra[0] < larger(axis.stride, axis.dilation),
            "output_padding is ", extra);
  }
  const ConvWeightsOptions options{node.integer("group", 1), kTransposed,
                                   node.input(1).dtype == DType::bf16 ? DType::bf16 : DType::f32};
  std::optional<ConvWeights> packed;
  if (node.packs(1)) {
    const ConstView& weight = node.take_constant(1);
    packed.emplace(weight, options, node.storage(ConvWeights::storage_bytes(weight.shape, options)),
                   this_thread());
  }
  return [=](Run& run) {
    const ConstView &x = run.input(0), &bias = run.input(2);
    const ConvWeights weights =
        packed ? *packed
               : ConvWeights(run.input(1), options,
                             run.workspace(ConvWeights::storage_bytes(run.input(1).shape, options)),
                             run.executor());
    require(taps.rank() == 0 || taps == Dims(span_of(weights.shape()).subspan(2)), "kernel_shape is ", taps,
            ", but W has shape ", weights.shape());
    std::array<WindowAxis, 2> axes = window.axes(x.shape, weights.shape());
    axes[0].pad_after -= extra[0];
    const std::span used(axes.data(), count);
    const View out = run.output(0, conv_shape(x.shape, weights, used));
    const Workspace workspace = run.workspace(conv_workspace_bytes(x.shape, weights, used, run.threads()));
    if (count == 2) return conv2d(x, weights, bias, axes, out, workspace, run.executor());
    (kTransposed ? conv_transpose1d : conv1d)(x, weights, bias, axes[0], out, workspace, run.executor());
  };
}

template <bool kAverages>
Compute build_pool(NodeReader& node) {
  require(!node.has_output(1), "the output of indices is not taken");
  node.ignore("storage_order");
  const PoolOptions fixed{
      node.integers("kernel_shape"), {}, node.flag("ceil_mode"), node.flag("count_include_pad")};
  const WindowAttributes window(node, fixed.kernel_size.rank());
  require(!fixed.ceil_mode || node.text("auto_pad", "NOTSET") == "NOTSET",
          "it has both ceil_mode and auto_pad");
  for (int index = 0; index < fixed.kernel_size.rank(); ++index) {
    require(fixed.kernel_size[index] >= 1 && fixed.kernel_size[index] <= kMaxWindowSetting,
            "kernel_shape is ", fixed.kernel_size);
    const WindowAxis axis = window.axes({}, fixed.kernel_size)[index];
    const int64_t padding = larger(axis.pad_before, axis.pad_after);
    require(axis.dilation == 1 ? padding < fixed.kernel_size[index] : padding == 0 && !window.pads_to_fit(),
            "a window could lie wholly in the padding");
  }
  return [=](Run& run) {
    const ConstView& x = run.input(0);
    PoolOptions options = fixed;
    options.axes = window.axes(x.shape, options.kernel_size);
    // The runtime gives one result for an input that is short of a window by less than a stride.
    for (int index = 0;
         index < options.kernel_size.rank() && !options.ceil_mode && !options.count_include_pad; ++index) {
      WindowAxis& axis = options.axes[index];
      const int64_t missing = (options.kernel_size[index] - 1) * axis.dilation + 1 - axis.pad_before -
                              x.shape[index + 2] - axis.pad_after;
      if (missing > 0 && missing < axis.stride) axis.pad_after += missing;
    }
    const View out = run.output(0, pool_shape(x.shape, options));
    (kAverages ? avg_pool : max_pool)(x, options, out,
                                      run.workspace(pool_workspace_bytes(x.shape, options, run.threads())),
                                      run.executor());
  };
}

constexpr Operator kOperators[] = {
    {"", "Conv", 1, kFloatTypes, Worth::gains, build_conv<false>},
    {"", "ConvTranspose", 1, kFloatTypes, Worth::gains, build_conv<true>},
    {"", "MaxPool", 1, kFloatTypes, Worth::gains, build_pool<false>},
    {"", "AveragePool", 1, kFloatTypes, Worth::gains, build_pool<true>},
};

}  // namespace

std::span<const Operator> window_operators() { return kOperators; }

}  // namespace kernlet::onnx
