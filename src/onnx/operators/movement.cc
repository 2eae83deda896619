// The operators that put elements in another order.

#include <cstring>

#include "core/arithmetic.h"
#include "kernlet/copy.h"
#include "onnx/operator.h"

namespace kernlet::onnx {
namespace {

// Products and attention lay their operands out as they read them, so a copy before them would be lost work.
bool reads_any_order(const Node& consumer) {
  return consumer.is("MatMul") || consumer.is("Gemm") || consumer.is("Attention") ||
         consumer.is("Transpose") || consumer.is("Reshape") || consumer.is("Shape") ||
         (consumer.domain == kFusedDomain && consumer.type != "Chain");
}

Compute build_transpose(NodeReader& node) {
  const Dims given = node.integers("perm");
  for (int axis = 0; axis < given.rank(); ++axis)
    require(std::ranges::count(span_of(given), axis) == 1, "perm is ", given, "; expected each axis once");
  const bool stays_a_view = std::ranges::all_of(
      node.output(0).consumers, [&](int consumer) { return reads_any_order(node.graph().nodes[consumer]); });
  return [=](Run& run) {
    const ConstView& x = run.input(0);
    Dims order = given;
    while (given.rank() == 0 && order.rank() < x.rank()) order = inserted(order, 0, order.rank());
    const ConstView moved = permuted(x, order);
    if (stays_a_view || moved.strides.last() == 1) return run.forward(0, moved);
    copy(moved, run.output(0, moved.shape), run.executor());
  };
}

// Room for one view of each part, without allocating.
template <class Part>
std::span<Part> parts_in_scratch(Run& run, int count) {
  auto* first = reinterpret_cast<Part*>(run.workspace(count * int64_t{sizeof(Part)}).data());
  std::uninitialized_default_construct_n(first, count);
  return {first, static_cast<size_t>(count)};
}

Compute build_split(NodeReader& node) {
  const int count = static_cast<int>(node.node().outputs.size());
  node.expect("num_outputs", count);
  for (int part = 0; part < count; ++part) require(node.has_output(part), "an output is left out");
  const auto fixed = node.attribute<std::vector<int64_t>>("split").value_or(std::vector<int64_t>{});
  return [=, given = node.axis(0), may_be_uneven = node.node().version >= 18](Run& run) {
    const ConstView& x = run.input(0);
    const int axis = normal_axis(given, x.rank());
    const ConstView sizes = fixed.empty() ? run.input(1) : ConstView(fixed.data(), {std::ssize(fixed)});
    const bool is_even = sizes.absent() || sizes.shape.product() == 0;
    require(is_even ? may_be_uneven || x.shape[axis] % count == 0 : sizes.shape == Dims{count}, "an axis of ",
            x.shape[axis], " cannot be cut into these ", count, " parts");
    const std::span<View> parts = parts_in_scratch<View>(run, count);
    bool all_leave = true;
    for (int part = 0; part < count; ++part) all_leave &= run.leaves_group(part);
    int64_t first = 0;
    for (int part = 0; part < count; ++part) {
      const int64_t left = x.shape[axis] - first, size = is_even
                                                             ? smaller(ceil_div(x.shape[axis], count), left)
                                                             : integer_at(sizes, part * sizes.strides[0]);
      require(size >= 0 && size <= left && (part + 1 < count || size == left),
              "the parts do not add up to the axis of ", x.shape[axis]);
      const ConstView piece = slice(x, axis, first, size);
      if (all_leave) {
        parts[part] = run.output(part, piece.shape);
      } else {
        run.forward(part, piece);
      }
      first += size;
    }
    if (all_leave) split(x, axis, parts, run.executor());
  };
}

Compute build_concat(NodeReader& node) {
  return [given = node.axis(0)](Run& run) {
    const std::span<ConstView> parts = parts_in_scratch<ConstView>(run, run.input_count());
    // The runtime lets an empty part have any shape.
    size_t count = 0;
    for (int part = 0; part < run.input_count(); ++part) {
      if (run.input(part).shape.product() > 0) parts[count++] = run.input(part);
    }
    for (int part = 0, all = count == 0 ? run.input_count() : 0; part < all; ++part)
      parts[count++] = run.input(part);
    Dims shape = parts[0].shape;
    const int axis = normal_axis(given, shape.rank());
    for (size_t part = 1; part < count; ++part) shape[axis] += parts[part].shape[axis];
    concat(parts.first(count), axis, run.output(0, shape), run.executor());
  };
}

Compute build_gather(NodeReader& node) {
  return [given = node.axis(0)](Run& run) {
    const int axis = normal_axis(given, run.input(0).rank());
    const int64_t size = run.input(0).shape[axis];
    const auto checked = [&](int64_t index) {
      require(index >= -size && index < size, "index ", index, " is out of range for an axis of ", size);
      return index < 0 ? index + size : index;
    };
    if (run.input(1).rank() == 0)
      return run.forward(0, picked(run.input(0), axis, checked(integer_at(run.input(1), 0))));

    const ConstView x = run.dense(run.input(0)), indices = run.dense(run.input(1));
    Dims shape = erased(x.shape, axis);
    for (int each = 0; each < indices.rank(); ++each)
      shape = inserted(shape, axis + each, indices.shape[each]);
    auto* to = static_cast<std::byte*>(run.output(0, shape).data);
    const int64_t count = indices.shape.product(), outer = Dims(span_of(x.shape).first(axis)).product(),
                  bytes = Dims(span_of(x.shape).subspan(axis + 1)).product() * element_bytes(x.dtype);
    for (int64_t block = 0; block < outer && bytes > 0; ++block) {
      for (int64_t index = 0; index < count; ++index, to += bytes)
        std::memcpy(to, as_operand(x.data) + (block * size + checked(integer_at(indices, index))) * bytes,
                    bytes);
    }
  };
}

constexpr Operator kOperators[] = {
    {"", "Transpose", 1, kAllTypes, Worth::gains, build_transpose},
    {"", "Split", 2, kAllTypes, Worth::gains, build_split},
    {"", "Concat", 4, kAllTypes, Worth::gains, build_concat},
    {"", "Gather", 1, kAllTypes, Worth::joins, build_gather},
};

}  // namespace

std::span<const Operator> movement_operators() { return kOperators; }

}  // namespace kernlet::onnx
