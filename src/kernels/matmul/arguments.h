#pragma once

#include "kernels/common/views.h"
#include "kernels/matmul/problem.h"
#include "kernlet/matmul.h"

namespace kernlet {

inline constexpr Types kByteTypes = {DType::u8, DType::i8};

inline const char* byte_pair_name(DType a, DType b) {
  constexpr const char* kPairs[2][2] = {{"u8u8", "u8s8"}, {"s8u8", "s8s8"}};
  return kPairs[a == DType::i8][b == DType::i8];
}

// The shape of a @ b. Throws if there is none.
Dims product_shape(const char* operation, const Dims& a, const Dims& b);

// Checks a call's views, and reduces NumPy's rules to a batch of plain problems.
class ProductArguments {
 public:
  enum class Kind : uint8_t { floats, integers, scaled_integers };

  ProductArguments(const char* operation, const ConstView& a, const RightOperand& b, const View& out,
                   Kind kind);

  void add_bias(const ConstView& c, double alpha, double beta);
  void add_zero_points(const ConstView& of_a, const ConstView& of_b);
  void add_scale(const ConstView& scale, const ConstView& bias);

  // Merges batch axes into the rows where B does not change along them, so that it is read once.
  void simplify();

  Problem problem{};
  Batch batch;

 private:
  // `view` has the batch's axes, then a row axis if `has_rows`, then a column axis if `has_columns`.
  // Leading axes may be missing.
  void place(Operand operand, const ConstView& view, bool has_rows, bool has_columns);

  const char* operation_;
  const View& out_;
  bool has_rows_;
  bool has_columns_;
};

void run_product(const char* operation, ProductArguments& arguments, Workspace workspace, Executor& executor);

}  // namespace kernlet
