#include "kernlet/norm.h"
#include "onnx/operator.h"

namespace kernlet::onnx {
namespace {

DType statistics_type(NodeReader& node) {
  const int64_t stash_type = node.integer("stash_type", 1);
  const std::optional<DType> dtype = dtype_from_onnx(stash_type);
  require(dtype == DType::f32 || dtype == DType::f64, "stash_type is ", stash_type,
          "; float and double are taken");
  return *dtype;
}

NormOptions read_options(NodeReader& node, float usual_epsilon = 1e-5F) {
  return {
      .eps = node.real("epsilon", usual_epsilon), .axis = node.axis(-1), .statistics = statistics_type(node)};
}

Dims statistics_shape(Dims shape, int axis) {
  for (axis = normal_axis(axis, shape.rank()); axis < shape.rank(); ++axis) shape[axis] = 1;
  return shape;
}

void normalize(bool centres, Run& run, const ConstView& x, const ConstView& weight, const ConstView& bias,
               const NormOptions& options, const View& out) {
  centres ? layer_norm(x, weight, bias, options, out, run.executor())
          : rms_norm(x, weight, options, out, run.executor());
}

template <bool kCentres>
Compute build_norm(NodeReader& node) {
  return [fixed = read_options(node)](Run& run) {
    const ConstView& x = run.input(0);
    NormOptions options = fixed;
    const Dims of_rows = statistics_shape(x.shape, options.axis);
    if (kCentres) options.mean_out = run.output(1, of_rows);
    options.inverse_out = run.output(kCentres ? 2 : 1, of_rows);
    normalize(kCentres, run, x, run.input(1), run.input(2), options, run.output_in_place(x.shape));
  };
}

// Inputs: x, the residual, weight, the norm's bias if it centres, and a bias that is added to x. Outputs: the
// result, mean, inverse deviation and sum. Fusions make it too, from an Add in which either side may be the
// one broadcast.
template <bool kCentres>
Compute build_skip_norm(NodeReader& node) {
  return [fixed = read_options(node, 1e-12F)](Run& run) {
    const Dims shape = broadcast_shape("the input and the residual", run.input(0).shape, run.input(1).shape);
    ConstView x = broadcast_to("the input", run.input(0), shape);
    if (const ConstView& shift = run.input(kCentres ? 4 : 3); !shift.absent()) {
      // In f32 at least, since only the result is to be rounded.
      const View shifted = run.scratch(shape, x.dtype == DType::f64 ? DType::f64 : DType::f32);
      add(x, shift, shifted, run.executor());
      x = shifted;
    }
    NormOptions options = fixed;
    options.residual = run.input(1);
    options.mean_out = run.output(1, statistics_shape(shape, options.axis));
    options.inverse_out = run.output(2, statistics_shape(shape, options.axis));
    options.sum_out = run.output(3, shape);
    normalize(kCentres, run, x, run.input(2), kCentres ? run.input(3) : ConstView{}, options,
              run.output_in_place(shape));
  };
}

// Without `groups`, each channel is one.
Compute grouped(NodeReader& node, std::optional<int64_t> groups) {
  return [groups, epsilon = node.real("epsilon", 1e-5F)](Run& run) {
    const ConstView& x = run.input(0);
    group_norm(x, groups.value_or(std::max<int64_t>(1, x.shape[1])), run.input(1), run.input(2), epsilon,
               run.output_in_place(x.shape), run.executor());
  };
}

Compute build_group_norm(NodeReader& node) {
  node.expect("stash_type", 1);
  return grouped(node, node.integer("num_groups", 0));
}

Compute build_batch_norm(NodeReader& node) {
  node.expect("training_mode", 0);
  node.ignore("momentum");
  require(node.node().outputs.size() == 1 && node.input(0).rank() != 1,
          "it is for training, or has no axis of channels");
  return [epsilon = node.real("epsilon", 1e-5F)](Run& run) {
    const ConstView& x = run.input(0);
    batch_norm(x, run.input(3), run.input(4), run.input(1), run.input(2), epsilon,
               run.output_in_place(x.shape), run.executor());
  };
}

constexpr Operator kOperators[] = {
    {"", "LayerNormalization", 1, kRealTypes, Worth::gains, build_norm<true>},
    {"", "RMSNormalization", 23, kRealTypes, Worth::gains, build_norm<false>},
    {"", "SimplifiedLayerNormalization", 1, kRealTypes, Worth::gains, build_norm<false>},
    {kContribDomain, "SkipLayerNormalization", 1, kRealTypes, Worth::gains, build_skip_norm<true>},
    {kContribDomain, "SkipSimplifiedLayerNormalization", 1, kRealTypes, Worth::gains, build_skip_norm<false>},
    {"", "GroupNormalization", 21, kRealTypes, Worth::gains, build_group_norm},
    {"", "InstanceNormalization", 6, kRealTypes, Worth::gains,
     [](NodeReader& node) { return grouped(node, {}); }},
    {"", "BatchNormalization", 9, kRealTypes, Worth::gains, build_batch_norm},
};

}  // namespace

std::span<const Operator> norm_operators() { return kOperators; }

}  // namespace kernlet::onnx
