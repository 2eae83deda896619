#pragma once

// Other views of the same data, and the small integer tensors that say which.

#include <optional>

#include "kernels/common/views.h"

namespace kernlet::onnx {

inline std::span<const int64_t> span_of(const Dims& dims) {
  return {&const_cast<Dims&>(dims)[0], static_cast<size_t>(dims.rank())};
}

Dims inserted(const Dims& dims, int place, int64_t value);
Dims erased(const Dims& dims, int place);

// The values of a short list of i32 or i64, such as a shape or a set of axes. An absent one has none.
Dims integers_of(const char* argument, const ConstView& list);
// Element `index` of a dense tensor of i32 or i64.
int64_t integer_at(const ConstView& dense, int64_t index);

template <class Void>
BasicView<Void> permuted(const BasicView<Void>& view, const Dims& order) {
  require(order.rank() == view.rank(), "an array has shape ", view.shape, "; expected ", order.rank(),
          " axes");
  BasicView<Void> result = view;
  for (int axis = 0; axis < order.rank(); ++axis) {
    result.shape[axis] = view.shape[static_cast<int>(order[axis])];
    result.strides[axis] = view.strides[static_cast<int>(order[axis])];
  }
  return result;
}

template <class Void>
BasicView<Void> with_axis(const BasicView<Void>& view, int place) {
  return {view.data, view.dtype, inserted(view.shape, place, 1), inserted(view.strides, place, 0)};
}

// view[..., index, ...]
template <class Void>
BasicView<Void> picked(const BasicView<Void>& view, int axis, int64_t index) {
  return {slice(view, axis, index, 1).data, view.dtype, erased(view.shape, axis), erased(view.strides, axis)};
}

// `count` places along an axis, `step` apart.
template <class Void>
BasicView<Void> stepped(const BasicView<Void>& view, int axis, int64_t first, int64_t count, int64_t step) {
  BasicView<Void> result = slice(view, axis, first, count);
  if (count > 1) result.strides[axis] *= step;
  return result;
}

// [batch, tokens, heads * width] as [batch, heads, tokens, width].
template <class Void>
BasicView<Void> by_heads(const char* argument, const BasicView<Void>& view, int64_t heads) {
  require(heads > 0 && view.shape[2] % heads == 0, argument, " has shape ", view.shape,
          "; expected a last axis that ", heads, " heads divide");
  const int64_t width = view.shape[2] / heads;
  return {view.data,
          view.dtype,
          {view.shape[0], heads, view.shape[1], width},
          {view.strides[0], width * view.strides[2], view.strides[1], view.strides[2]}};
}

ConstView broadcast_to(const char* argument, const ConstView& view, const Dims& shape);

// The same elements in another shape, if strides can give that.
std::optional<ConstView> reshaped(const ConstView& view, const Dims& shape);

}  // namespace kernlet::onnx
