#include "kernels/common/views.h"

#include "core/arithmetic.h"
#include "core/overlap.h"

namespace kernlet {

Dims broadcast_shape(const char* operation, const Dims& a, const Dims& b) {
  const Dims& shorter = a.rank() < b.rank() ? a : b;
  Dims shape = a.rank() < b.rank() ? b : a;
  for (int axis = 0; axis < shorter.rank(); ++axis) {
    int64_t& size = shape[axis + shape.rank() - shorter.rank()];
    require(size == shorter[axis] || size == 1 || shorter[axis] == 1, operation, ": shapes ", a, " and ", b,
            " do not broadcast");
    if (size == 1) size = shorter[axis];
  }
  return shape;
}

bool broadcasts(const Dims& shape, const Dims& to) {
  bool fits = shape.rank() <= to.rank();
  for (int axis = 0; fits && axis < shape.rank(); ++axis)
    fits = shape[axis] == 1 || shape[axis] == to[axis + to.rank() - shape.rank()];
  return fits;
}

void require_broadcasts(const char* operation, const char* argument, const ConstView& view, const Dims& shape,
                        Types types) {
  require_valid(operation, argument, view, types);
  require(broadcasts(view.shape, shape), operation, ": ", argument, " has shape ", view.shape, "; expected ",
          shape, ", or one that broadcasts to it");
}

bool is_dense(const ConstView& view) {
  int64_t expected = 1;
  for (int axis = view.rank() - 1; axis >= 0; expected *= view.shape[axis--]) {
    if (view.shape[axis] != 1 && view.strides[axis] != expected) return false;
  }
  return true;
}

bool is_in_place(const ConstView& input, const ConstView& out) {
  if (input.data != out.data || element_bytes(input.dtype) != element_bytes(out.dtype)) return false;
  for (int axis = 0; axis < out.rank(); ++axis) {
    if (out.shape[axis] > 1 && broadcast_stride(input, axis, out.rank()) != out.strides[axis]) return false;
  }
  return true;
}

void require_apart(const char* operation, const char* argument, const ConstView& input, const ConstView& out,
                   const char* output) {
  require(input.absent() || out.absent() || !may_overlap(input, out), operation, ": ", output, " overlaps ",
          argument, "; expected memory of its own");
}

void require_apart_or_in_place(const char* operation, const char* argument, const ConstView& input,
                               const ConstView& out, const char* output) {
  require(input.absent() || out.absent() || is_in_place(input, out) || !may_overlap(input, out), operation,
          ": ", output, " partly overlaps ", argument, "; expected the same array, or memory of its own");
}

int checked_axis(const char* operation, int axis, const Dims& shape) {
  require(axis >= -shape.rank() && axis < shape.rank(), operation, ": axis ", axis,
          " is out of range for shape ", shape);
  return axis < 0 ? axis + shape.rank() : axis;
}

Axes axis_set(const char* operation, const Dims& shape, std::span<const int> axes) {
  Axes set = 0;
  for (const int given : axes) {
    const Axes bit = Axes{1} << checked_axis(operation, given, shape);
    require((set & bit) == 0, operation, ": axis ", given, " is given twice");
    set |= bit;
  }
  return set;
}

ConstView with_trailing_axes(const ConstView& view, int count) {
  if (view.absent()) return view;
  int64_t sizes[2 * kMaxRank], strides[2 * kMaxRank];
  const int rank = view.rank() + count;
  for (int axis = 0; axis < rank; ++axis) {
    sizes[axis] = axis < view.rank() ? view.shape[axis] : 1;
    strides[axis] = axis < view.rank() ? view.strides[axis] : 0;
  }
  return {view.data, view.dtype, Dims(std::span(sizes, rank)), Dims(std::span(strides, rank))};
}

}  // namespace kernlet
