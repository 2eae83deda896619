#pragma once

// The broadcast iterator: several views walked together, along as few axes as their strides allow.

#include <span>

#include "core/arithmetic.h"
#include "core/parallel.h"
#include "kernels/common/views.h"

namespace kernlet {

struct BlockShape {
  int64_t rows;
  int64_t columns;
};

// The last two axes are the rows and columns of a plane. There are always those two, if only of size 1.
class Iteration {
 public:
  static constexpr int kMaxOperands = 17;
  using Operands = std::span<const ConstView* const>;

  enum class Order : uint8_t {
    given,     // for axes that are summed along
    of_first,  // as the first operand lies in memory
  };

  // Walks some axes of `shape`, to which every operand broadcasts. An absent operand stays absent.
  Iteration(const Dims& shape, Operands operands, Axes axes = kAllAxes, Order order = Order::of_first);
  Iteration(const Dims& shape, std::initializer_list<const ConstView*> operands, Axes axes = kAllAxes,
            Order order = Order::of_first)
      : Iteration(shape, Operands(operands.begin(), operands.size()), axes, order) {}

  int64_t rows() const { return sizes_[rank_ - 2]; }
  int64_t columns() const { return sizes_[rank_ - 1]; }
  int64_t planes() const { return planes_; }
  int64_t elements() const { return planes_ * rows() * columns(); }
  Matrix first_plane(int operand) const {
    return {data_[operand], strides_[rank_ - 2][operand], strides_[rank_ - 1][operand], types_[operand]};
  }

  // If an operand is contiguous along another axis than the columns, makes that the rows and returns true.
  bool expose_transpose(int operand);

  // Leaves the columns to the caller, so that the rows take their place. There must be several planes.
  void drop_columns() {
    --rank_;
    planes_ /= rows();
  }

  // Whole rows if they fit, and no more than `elements` in all.
  BlockShape block_of(int64_t elements) const {
    if (columns() >= elements) return {1, elements};
    return {rows() * columns() <= elements ? rows() : elements / columns(), columns()};
  }

 private:
  friend class Blocks;

  void swap_axes(int a, int b);

  int rank_ = 0;
  int operands_;
  int64_t planes_ = 1;
  int64_t sizes_[kMaxRank];
  int64_t strides_[kMaxRank][kMaxOperands];
  std::byte* data_[kMaxOperands];
  DType types_[kMaxOperands];
};

// A run of the blocks that an iteration's planes are cut into: for (; blocks; blocks.next()).
class Blocks {
 public:
  Blocks(const Iteration& iteration, BlockShape shape, int64_t begin, int64_t end);
  // Every plane, whole.
  explicit Blocks(const Iteration& iteration)
      : Blocks(iteration, {iteration.rows(), iteration.columns()}, 0, iteration.planes()) {}

  static int64_t count(const Iteration& iteration, BlockShape shape) {
    if (iteration.elements() == 0) return 0;
    // Small calls would notice a division.
    const auto pieces = [](int64_t size, int64_t piece) { return size <= piece ? 1 : ceil_div(size, piece); };
    return iteration.planes() * pieces(iteration.rows(), shape.rows) *
           pieces(iteration.columns(), shape.columns);
  }

  explicit operator bool() const { return left_ > 0; }

  void next() {
    --left_;
    for (int axis = last_; axis >= 0; --axis) {
      if ((place_[axis] += step(axis)) < iteration_.sizes_[axis]) return;
      place_[axis] = 0;
    }
  }

  int64_t rows() const { return smaller(shape_.rows, iteration_.rows() - place_[last_ - 1]); }
  int64_t columns() const { return smaller(shape_.columns, iteration_.columns() - place_[last_]); }

  // In bytes, from an operand's first element.
  int64_t offset(int operand) const {
    int64_t elements = 0;
    for (int axis = 0; axis <= last_; ++axis) elements += place_[axis] * iteration_.strides_[axis][operand];
    return elements * element_bytes(iteration_.types_[operand]);
  }

  Matrix operator[](int operand) const {
    std::byte* first = iteration_.data_[operand];
    return {first == nullptr ? nullptr : first + offset(operand), iteration_.strides_[last_ - 1][operand],
            iteration_.strides_[last_][operand], iteration_.types_[operand]};
  }

 private:
  int64_t step(int axis) const {
    return axis == last_ ? shape_.columns : axis == last_ - 1 ? shape_.rows : 1;
  }

  const Iteration& iteration_;
  BlockShape shape_;
  int last_;
  int64_t left_;
  int64_t place_[kMaxRank];
};

// Calls body(blocks) with runs of blocks that together cover the iteration.
template <class Body>
void share_blocks(Executor& executor, int team, const Iteration& iteration, BlockShape shape,
                  const Body& body) {
  parallel_shares(
      executor, team, Blocks::count(iteration, shape),
      [&, shape](int64_t begin, int64_t end, int) { body(Blocks(iteration, shape, begin, end)); });
}

// How many elements make a block where nothing else limits it: few enough for each thread to have several,
// and enough to hide what starting one costs.
inline int64_t shared_block_elements(int64_t elements, int team) {
  return larger(4096, round_up(team == 1 ? elements : elements / (8 * team), 4096));
}

}  // namespace kernlet
