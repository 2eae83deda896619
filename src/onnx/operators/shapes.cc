// The operators that give another view of their input, or its shape. They keep a group whole.

#include <bit>

#include "core/arithmetic.h"
#include "onnx/operator.h"

namespace kernlet::onnx {
namespace {

int64_t nonzero_product(const Dims& shape) {
  int64_t product = 1;
  for (const int64_t size : span_of(shape)) product *= larger(size, 1);
  return product;
}

Compute build_reshape(NodeReader& node) {
  return [keeps_zeros = node.flag("allowzero")](Run& run) {
    const ConstView& x = run.input(0);
    const Dims given = integers_of("shape", run.input(1));
    Dims shape = given;
    int inferred = kNone;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (shape[axis] == 0 && !keeps_zeros && axis < x.rank()) shape[axis] = x.shape[axis];
      if (shape[axis] == -1 && inferred == kNone) shape[inferred = axis] = 1;
    }
    dense_strides(shape);
    if (inferred != kNone)
      shape[inferred] = shape.product() > 0 ? x.shape.product() / shape.product()
                                            : nonzero_product(x.shape) / nonzero_product(shape);
    require(shape.product() == x.shape.product(), "an array of shape ", x.shape, " cannot take the shape ",
            given);
    run.forward(0, run.reshape(x, shape));
  };
}

Compute build_flatten(NodeReader& node) {
  return [given = node.axis(1)](Run& run) {
    const std::span<const int64_t> sizes = span_of(run.input(0).shape);
    const int rank = run.input(0).rank(), axis = given == rank ? rank : normal_axis(given, rank);
    run.forward(0, run.reshape(run.input(0),
                               {Dims(sizes.first(axis)).product(), Dims(sizes.subspan(axis)).product()}));
  };
}

Axes set_of(const Dims& axes, int rank) {
  Axes set = 0;
  for (const int64_t axis : span_of(axes)) set |= Axes{1} << normal_axis(axis, rank);
  return set;
}

Compute build_squeeze(NodeReader& node) {
  return [axes = AxisList(node, 1)](Run& run) {
    ConstView x = run.input(0);
    const Axes set = set_of(axes(run), x.rank());
    for (int axis = x.rank() - 1; axis >= 0; --axis) {
      if (set == 0 ? x.shape[axis] != 1 : (set >> axis & 1) == 0) continue;
      require(x.shape[axis] == 1, "axis ", axis, " has size ", x.shape[axis], "; expected 1");
      x = picked(x, axis, 0);
    }
    run.forward(0, x);
  };
}

Compute build_unsqueeze(NodeReader& node) {
  return [axes = AxisList(node, 1)](Run& run) {
    ConstView x = run.input(0);
    const Dims given = axes(run);
    const int rank = x.rank() + given.rank();
    const Axes set = set_of(given, rank);
    require(std::popcount(set) == given.rank(), "axes is ", given, "; expected each at most once");
    for (int axis = 0; axis < rank; ++axis) {
      if ((set >> axis & 1) != 0) x = with_axis(x, axis);
    }
    run.forward(0, x);
  };
}

void expand(Run& run) {
  const Dims shape =
      broadcast_shape("the input and its new shape", run.input(0).shape, integers_of("shape", run.input(1)));
  dense_strides(shape);
  run.forward(0, broadcast_to("the input", run.input(0), shape));
}

void take_slice(Run& run) {
  ConstView x = run.input(0);
  const Dims starts = integers_of("starts", run.input(1)), ends = integers_of("ends", run.input(2)),
             axes = integers_of("axes", run.input(3)), steps = integers_of("steps", run.input(4));
  const auto suits = [&](const Dims& list) { return list.rank() == 0 || list.rank() == starts.rank(); };
  require(ends.rank() == starts.rank() && suits(axes) && suits(steps) &&
              std::popcount(set_of(axes, x.rank())) == axes.rank(),
          "starts, ends, axes and steps are ", starts, ", ", ends, ", ", axes, " and ", steps,
          "; expected one of each for each axis");
  for (int index = 0; index < starts.rank(); ++index) {
    const int axis = normal_axis(axes.rank() > 0 ? axes[index] : index, x.rank());
    const int64_t size = x.shape[axis],
                  step = steps.rank() > 0 ? std::clamp(steps[index], -size - 1, size + 1) : 1;
    require(step != 0, "a step is 0");
    const auto within = [&](int64_t place, int64_t lowest) {
      return smaller(larger(place < 0 ? place + size : place, lowest), step > 0 ? size : size - 1);
    };
    // The runtime reads these two as "to the end" in either direction.
    const bool is_open = ends[index] == INT64_MAX || ends[index] == INT32_MAX;
    const int64_t first = within(starts[index], 0),
                  end = step < 0 && is_open ? -1 : within(ends[index], step > 0 ? 0 : -1);
    x = stepped(x, axis, first, ceil_div(larger(0, step > 0 ? end - first : first - end), std::abs(step)),
                step);
  }
  run.forward(0, x);
}

Compute build_shape(NodeReader& node) {
  return [start = node.integer("start", 0), end = node.integer("end", kMaxRank)](Run& run) {
    const Dims& shape = run.input(0).shape;
    const auto within = [&](int64_t axis) {
      return std::clamp<int64_t>(axis < 0 ? axis + shape.rank() : axis, 0, shape.rank());
    };
    const int64_t count = larger(0, within(end) - within(start));
    std::ranges::copy(span_of(shape).subspan(within(start), count),
                      static_cast<int64_t*>(run.output(0, {count}).data));
  };
}

constexpr Operator kOperators[] = {
    {"", "Reshape", 5, kAllTypes, Worth::joins, build_reshape},
    {"", "Flatten", 1, kAllTypes, Worth::joins, build_flatten},
    {"", "Squeeze", 1, kAllTypes, Worth::joins, build_squeeze},
    {"", "Unsqueeze", 1, kAllTypes, Worth::joins, build_unsqueeze},
    {"", "Identity", 1, kAllTypes, Worth::joins,
     [](NodeReader&) -> Compute { return [](Run& run) { run.forward(0, run.input(0)); }; }},
    {"", "Expand", 8, kAllTypes, Worth::joins, [](NodeReader&) { return Compute(expand); }},
    {"", "Slice", 10, kAllTypes, Worth::joins, [](NodeReader&) { return Compute(take_slice); }},
    {"", "Shape", 1, kAllTypes, Worth::joins, build_shape},
};

}  // namespace

std::span<const Operator> shape_operators() { return kOperators; }

}  // namespace kernlet::onnx
