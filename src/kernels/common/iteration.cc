#include "kernels/common/iteration.h"

#include <cstdlib>
#include <utility>

namespace kernlet {

Iteration::Iteration(const Dims& shape, Operands operands, Axes axes, Order order)
    : operands_(static_cast<int>(operands.size())) {
  for (int operand = 0; operand < operands_; ++operand) {
    data_[operand] = as_operand(operands[operand]->data);
    types_[operand] = operands[operand]->dtype;
  }
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if ((axes >> axis & 1) == 0 || shape[axis] == 1) continue;
    sizes_[rank_] = shape[axis];
    for (int operand = 0; operand < operands_; ++operand)
      strides_[rank_][operand] = broadcast_stride(*operands[operand], axis, shape.rank());
    for (int place = rank_++; order == Order::of_first && place > 0 &&
                              std::abs(strides_[place - 1][0]) < std::abs(strides_[place][0]);
         --place)
      swap_axes(place - 1, place);
  }

  int kept = 0;
  for (int axis = 0; axis < rank_; ++axis) {
    bool continues = kept > 0;
    for (int operand = 0; continues && operand < operands_; ++operand)
      continues = strides_[kept - 1][operand] == sizes_[axis] * strides_[axis][operand];
    if (continues) sizes_[axis] *= sizes_[--kept];
    if (kept != axis) swap_axes(kept, axis);
    ++kept;
  }

  for (rank_ = kept; rank_ < 2; ++rank_) {
    sizes_[rank_] = 1;
    std::fill_n(strides_[rank_], operands_, 0);
  }
  if (kept == 1) swap_axes(0, 1);
  for (int axis = 0; axis < rank_ - 2; ++axis) planes_ *= sizes_[axis];
}

void Iteration::swap_axes(int a, int b) {
  std::swap(sizes_[a], sizes_[b]);
  for (int operand = 0; operand < operands_; ++operand) std::swap(strides_[a][operand], strides_[b][operand]);
}

bool Iteration::expose_transpose(int operand) {
  if (std::abs(strides_[rank_ - 1][operand]) <= 1 || elements() == 0) return false;
  for (int axis = rank_ - 2; axis >= 0; --axis) {
    if (strides_[axis][operand] != 1) continue;
    if (axis < rank_ - 2) planes_ = planes_ / sizes_[axis] * rows();
    swap_axes(axis, rank_ - 2);
    return true;
  }
  return false;
}

Blocks::Blocks(const Iteration& iteration, BlockShape shape, int64_t begin, int64_t end)
    : iteration_(iteration), shape_(shape), last_(iteration.rank_ - 1), left_(end - begin), place_{} {
  for (int axis = last_; begin > 0; --axis) {
    const int64_t count = ceil_div(iteration.sizes_[axis], step(axis));
    place_[axis] = begin % count * step(axis);
    begin /= count;
  }
}

}  // namespace kernlet
