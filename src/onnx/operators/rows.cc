// Softmax and the reductions.

#include <limits>

#include "kernlet/reduce.h"
#include "onnx/operator.h"

namespace kernlet::onnx {
namespace {

template <auto kKernel>
Compute build_softmax(NodeReader& node) {
  // Before opset 13, it runs over its axis and all after it.
  const bool flattens = node.node().version < 13;
  return [flattens, given = node.axis(flattens ? 1 : -1)](Run& run) {
    const ConstView& x = run.input(0);
    const int axis = normal_axis(given, x.rank());
    if (!flattens || axis == x.rank() - 1)
      return kKernel(x, axis, run.output_in_place(x.shape), run.executor());
    const Dims flat{Dims(span_of(x.shape).first(axis)).product(),
                    Dims(span_of(x.shape).subspan(axis)).product()};
    const View out = run.output(0, x.shape);
    kKernel(run.reshape(x, flat), 1, {out.data, out.dtype, flat, dense_strides(flat)}, run.executor());
  };
}

using Reduction = void (*)(const ConstView&, std::span<const int>, const View&, Executor&);

// kOfNothing is the sign of the infinity that it gives for no elements, or 0 for 0.
template <Reduction kKernel, int kOfNothing>
void reduce(Run& run, const Dims& given, bool keepdims) {
  const ConstView& x = run.input(0);
  int listed[kMaxRank];
  size_t count = 0;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const auto is_named = [&](int64_t each) { return normal_axis(each, x.rank()) == axis; };
    if (given.rank() == 0 || std::ranges::count_if(span_of(given), is_named) > 0) listed[count++] = axis;
  }
  const View out = run.output(0, reduced_shape(x.shape, {listed, count}, keepdims));
  if (x.shape.product() > 0) return kKernel(x, {listed, count}, out, run.executor());
  const float identity = kOfNothing == 0 ? 0 : kOfNothing * std::numeric_limits<float>::infinity();
  cast(broadcast_to("the result", {&identity, {}}, out.shape), out, this_thread());
}

template <Reduction kKernel, int kOfNothing>
Compute build_reduction(NodeReader& node) {
  return [axes = AxisList(node, 1), keeps = node.flag("keepdims", true),
          may_skip = node.flag("noop_with_empty_axes")](Run& run) {
    const Dims given = axes(run);
    if (given.rank() == 0 && may_skip) return run.forward(0, run.input(0));
    reduce<kKernel, kOfNothing>(run, given, keeps);
  };
}

template <Reduction kKernel, int kOfNothing>
Compute build_global_pool(NodeReader&) {
  return [](Run& run) {
    require(run.input(0).rank() > 2, "X has shape ", run.input(0).shape, "; expected [batch, channels, ...]");
    Dims axes;
    while (axes.rank() + 2 < run.input(0).rank()) axes = inserted(axes, axes.rank(), axes.rank() + 2);
    reduce<kKernel, kOfNothing>(run, axes, true);
  };
}

Compute build_argmax(NodeReader& node) {
  node.expect("select_last_index", 0);
  return [axis = node.axis(0), keeps = node.flag("keepdims", true)](Run& run) {
    const ConstView& x = run.input(0);
    argmax(x, axis, run.output(0, reduced_shape(x.shape, {&axis, 1}, keeps)), run.executor());
  };
}

constexpr Operator kOperators[] = {
    {"", "Softmax", 1, kRealTypes, Worth::gains, build_softmax<softmax>},
    {"", "LogSoftmax", 1, kRealTypes, Worth::gains, build_softmax<log_softmax>},
    {"", "ReduceSum", 1, kRealTypes, Worth::gains, build_reduction<sum, 0>},
    {"", "ReduceMean", 1, kRealTypes, Worth::gains, build_reduction<mean, 0>},
    {"", "ReduceMax", 1, kRealTypes, Worth::gains, build_reduction<max, -1>},
    {"", "ReduceMin", 1, kRealTypes, Worth::gains, build_reduction<min, 1>},
    {"", "GlobalAveragePool", 1, kRealTypes, Worth::gains, build_global_pool<mean, 0>},
    {"", "GlobalMaxPool", 1, kRealTypes, Worth::gains, build_global_pool<max, -1>},
    {"", "ArgMax", 1, kRealTypes, Worth::gains, build_argmax},
};

}  // namespace

std::span<const Operator> row_operators() { return kOperators; }

}  // namespace kernlet::onnx
