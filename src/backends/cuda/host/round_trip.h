#pragma once

#include "backends/cuda/host/operations.h"
#include "core/arithmetic.h"
#include "kernels/common/views.h"

namespace kernlet::cuda {

// One call of calls.h. An array's last axis is its buffer's columns, and all the others its rows.
class RoundTrip {
 public:
  Operations* operator->() const { return operations_.get(); }

  // An absent view gives an absent buffer.
  Buffer in(const ConstView& view) const { return in(view, view.shape); }
  Buffer in(const ConstView& view, const Dims& broadcast_to) const;
  Buffer room_for(const Dims& shape) const { return operations_->allocate(row_count(shape), shape.last()); }
  void out(const Buffer& buffer, const View& view) const;

 private:
  std::unique_ptr<Operations> operations_ = open(Precision::exact, default_executor());
};

// In f32 and row-major, as it broadcasts to `shape`. An absent view has none.
std::vector<float> floats_of(const ConstView& view, const Dims& shape);

// The same array, with `axis` moved to the place `to`.
template <class Void>
BasicView<Void> moved(BasicView<Void> view, int axis, int to) {
  for (; axis < to; ++axis) {
    std::swap(view.shape[axis], view.shape[axis + 1]);
    std::swap(view.strides[axis], view.strides[axis + 1]);
  }
  return view;
}

template <class Void>
BasicView<Void> channels_last(const BasicView<Void>& view) {
  return moved(view, 1, view.rank() - 1);
}

inline void require_optional(const char* operation, const char* argument, const ConstView& view,
                             const Dims& shape) {
  if (!view.absent()) require_shape(operation, argument, view, shape);
}

// The shapes of the results, for arguments that these check.
Dims conv_shape(const ConstView& x, const ConstView& weight, const Window& window, int rank, bool transposed);
Dims pool_shape(const ConstView& x, int64_t size, const Window& window);

}  // namespace kernlet::cuda
