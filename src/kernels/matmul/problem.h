#pragma once

#include "kernels/matmul/matrix.h"

namespace kernlet {

enum Operand : uint8_t { kA, kB, kOut, kC, kAZero, kBZero, kScale, kOperands };

// Work on each block of `out` once it is whole, while it is still in the cache.
class BlockVisitor {
 public:
  virtual void visit(const Matrix& block, int64_t rows, int64_t columns) const = 0;

 protected:
  ~BlockVisitor() = default;
};

// out [m, n] = alpha * (a - a_zero) [m, k] @ (b - b_zero) [k, n] + beta * c. With a scale, that takes the
// place of alpha, and integer sums become floats. The last four operands may be absent, and are broadcast to
// [m, n] by strides of zero.
struct Problem {
  int64_t m;
  int64_t n;
  int64_t k;
  Matrix operands[kOperands];
  double alpha;
  double beta;
  bool constant_b;              // b is a PackedMatrix's bytes, and has no strides
  const BlockVisitor* visitor;  // only with a constant b

  const Matrix& operator[](Operand operand) const { return operands[operand]; }
  Matrix& operator[](Operand operand) { return operands[operand]; }
  bool is_integer() const { return element_bytes(operands[kA].dtype) == 1; }
};

// The leading axes, over which a problem repeats.
struct Batch {
  int rank = 0;
  int64_t sizes[kMaxRank];
  int64_t strides[kMaxRank][kOperands];  // in bytes

  int64_t count() const {
    int64_t product = 1;
    for (int axis = 0; axis < rank; ++axis) product *= sizes[axis];
    return product;
  }

  // Moves the first problem's operands to those of problem `index`.
  void select(Problem& problem, int64_t index) const {
    for (int axis = rank - 1; axis >= 0; --axis) {
      const int64_t place = axis == 0 ? index : index % sizes[axis];
      if (axis > 0) index /= sizes[axis];
      for (int operand = 0; operand < kOperands; ++operand)
        problem.operands[operand].data += place * strides[axis][operand];
    }
  }
};

// The bytes of a PackedMatrix [depth, any] of `dtype`.
Panels constant_panels(std::byte* data, DType dtype, int64_t depth);
// The sums of a byte constant's columns, which follow its panels. They save a product the row of ones.
uint32_t* constant_column_sums(std::byte* data, int64_t depth, int64_t columns);

}  // namespace kernlet
