#pragma once

// The row driver: what softmax, the reductions and the norms use to walk some axes within all the others.

#include "kernels/common/iteration.h"

namespace kernlet {

// A row is all the elements along the chosen axes. It is one run if their strides allow, else several.
class RowDriver {
 public:
  RowDriver(const Dims& shape, Iteration::Operands operands, Axes axes)
      : across_(shape, operands, ~axes), along_(shape, operands, axes, Iteration::Order::given) {
    int64_t inner = 1;
    for (int axis = shape.rank() - 1; axis >= 0 && (axes >> axis & 1) == 0; --axis) inner *= shape[axis];
    prefers_columns_ = inner >= kLanes / 2 || (length() <= kLanes / 2 && rows() >= kLanes);
  }

  int64_t rows() const { return across_.elements(); }
  int64_t length() const { return along_.elements(); }
  bool is_one_run() const { return along_.columns() == length(); }
  // Whether a lane should own a row, rather than a place in one. The shape alone decides, so that strides
  // change no bit.
  bool prefers_columns() const { return prefers_columns_; }

  // The planes that a row is made of, and its runs.
  Blocks planes() const { return Blocks(along_); }
  Blocks runs() const { return {along_, {1, along_.columns()}, 0, along_.planes() * along_.rows()}; }

  // Some rows that lie a stride apart.
  class Batch {
   public:
    Batch(const RowDriver& driver, const Blocks& blocks) : along_(driver.along_), blocks_(blocks) {}

    int64_t count() const { return blocks_.columns(); }

    // Each row's first run.
    Matrix operator[](int operand) const {
      const Matrix starts = blocks_[operand];
      return {starts.data, starts.column_stride, along_.first_plane(operand).column_stride, starts.dtype};
    }
    // Each row's share of another run.
    Matrix at(int operand, const Blocks& run) const {
      Matrix matrix = (*this)[operand];
      matrix.data += run.offset(operand);
      return matrix;
    }
    // A plane of one row.
    Matrix at(int operand, int64_t row, const Blocks& plane) const {
      Matrix matrix = along_.first_plane(operand);
      if (matrix.data != nullptr) matrix.data = blocks_[operand].from(0, row).data + plane.offset(operand);
      return matrix;
    }
    // One element for each row.
    Row results(int operand) const { return blocks_[operand].row(0); }

   private:
    const Iteration& along_;
    const Blocks& blocks_;
  };

  // How many rows make a batch: as many as leave each thread several.
  int64_t rows_to_share(int team, int64_t at_most) const {
    return std::clamp<int64_t>(team == 1 ? rows() : rows() / (8 * int64_t{team}), 1, at_most);
  }
  // How many make a batch where lanes own rows: as many as leave each thread some.
  int64_t rows_in_lanes(int team, int64_t at_most) const {
    return smaller(round_up(ceil_div(rows(), team), kLanes), at_most);
  }

  template <class Body>
  void run(Executor& executor, int team, int64_t batch_rows, const Body& body) const {
    share_blocks(executor, team, across_, {1, batch_rows}, [&](Blocks blocks) {
      for (; blocks; blocks.next()) body(Batch(*this, blocks));
    });
  }

 private:
  Iteration across_;
  Iteration along_;
  bool prefers_columns_;
};

}  // namespace kernlet
