#include "kernels/matmul/arguments.h"

namespace kernlet {
namespace {

bool is_half(DType dtype) { return element_bytes(dtype) == 2; }

}  // namespace

Dims product_shape(const char* operation, const Dims& a, const Dims& b) {
  const auto refuse = [&](const char* expected) {
    fail(operation, ": a has shape ", a, " and b has shape ", b, "; expected ", expected);
  };
  if (a.rank() == 0 || b.rank() == 0) refuse("at least one axis in each");
  if (a.last() != b[std::max(b.rank() - 2, 0)]) refuse("as many columns in a as rows in b");
  int64_t sizes[kMaxRank];
  size_t rank = 0;
  for (int back = std::max(a.rank(), b.rank()); back > 2; --back) {
    const int64_t of_a = back > a.rank() ? 1 : a[a.rank() - back],
                  of_b = back > b.rank() ? 1 : b[b.rank() - back];
    if (of_a != of_b && of_a != 1 && of_b != 1) refuse("leading axes that broadcast");
    sizes[rank++] = of_a == 1 ? of_b : of_a;
  }
  if (a.rank() > 1) sizes[rank++] = a[a.rank() - 2];
  if (b.rank() > 1) sizes[rank++] = b.last();
  return Dims(std::span(sizes, rank));
}

ProductArguments::ProductArguments(const char* operation, const ConstView& a, const RightOperand& right,
                                   const View& out, Kind kind)
    : operation_(operation), out_(out), has_rows_(a.rank() > 1), has_columns_(right.view_.rank() > 1) {
  const ConstView& b = right.view_;
  const bool integer = kind != Kind::floats;
  require_valid(operation, "a", a, integer ? kByteTypes : kRealTypes);
  require_valid(operation, "b", b, integer ? kByteTypes : kRealTypes);
  if (!integer && a.dtype != b.dtype)
    fail(operation, ": a has type ", name(a.dtype), " and b has type ", name(b.dtype), "; expected one type");
  const DType result = kind == Kind::integers                                     ? DType::i32
                       : integer || (is_half(a.dtype) && out.dtype == DType::f32) ? DType::f32
                                                                                  : a.dtype;
  require_output(operation, out, product_shape(operation, a.shape, b.shape), {result});
  require_apart(operation, "a", a, out);
  if (!right.packed_) require_apart(operation, "b", b, out);

  problem.m = has_rows_ ? a.shape[a.rank() - 2] : 1;
  problem.n = has_columns_ ? b.shape.last() : 1;
  problem.k = a.shape.last();
  problem.alpha = 1;
  problem.constant_b = right.packed_;
  batch.rank = out.rank() - int{has_rows_} - int{has_columns_};
  for (int axis = 0; axis < batch.rank; ++axis) {
    batch.sizes[axis] = out.shape[axis];
    std::fill_n(batch.strides[axis], kOperands, 0);
  }
  place(kA, a, has_rows_, true);
  place(kB, b, true, has_columns_);
  place(kOut, out, has_rows_, has_columns_);
}

void ProductArguments::add_bias(const ConstView& c, double alpha, double beta) {
  problem.alpha = alpha;
  problem.beta = beta;
  if (c.absent()) return;
  const DType dtype = problem[kA].dtype;
  require_broadcasts(operation_, "c", c, out_.shape,
                     {is_half(dtype) && c.dtype == DType::f32 ? c.dtype : dtype});
  if (beta == 0) return;
  require_apart_or_in_place(operation_, "c", c, out_);
  place(kC, c, has_rows_, has_columns_);
}

void ProductArguments::add_zero_points(const ConstView& of_a, const ConstView& of_b) {
  for (const Operand operand : {kAZero, kBZero}) {
    const bool by_row = operand == kAZero;
    const ConstView& zero = by_row ? of_a : of_b;
    const char* argument = by_row ? "a_zero_point" : "b_zero_point";
    if (zero.absent()) continue;
    require_valid(operation_, argument, zero, {problem[by_row ? kA : kB].dtype});
    int64_t sizes[kMaxRank];
    std::copy_n(batch.sizes, batch.rank, sizes);
    sizes[batch.rank] = by_row ? problem.m : 1;
    sizes[batch.rank + 1] = by_row ? 1 : problem.n;
    const Dims flat{by_row ? problem.m : problem.n}, full(std::span(sizes, batch.rank + 2));
    require(broadcasts(zero.shape, zero.rank() == 1 ? flat : full), operation_, ": ", argument, " has shape ",
            zero.shape, "; expected one number, ", flat, " or ", full);
    require_apart(operation_, argument, zero, out_);
    place(operand, zero, true, zero.rank() > 1 || !by_row);
  }
}

void ProductArguments::add_scale(const ConstView& scale, const ConstView& bias) {
  for (const Operand operand : {kScale, kC}) {
    const ConstView& view = operand == kScale ? scale : bias;
    const char* argument = operand == kScale ? "scale" : "bias";
    if (operand == kC && view.absent()) continue;
    require_broadcasts(operation_, argument, view, out_.shape, {DType::f32});
    require_apart(operation_, argument, view, out_);
    place(operand, view, has_rows_, has_columns_);
  }
}

void ProductArguments::simplify() {
  for (; batch.rank > 0; --batch.rank) {
    const int64_t size = batch.sizes[batch.rank - 1];
    const int64_t* strides = batch.strides[batch.rank - 1];
    if (size == 1) continue;
    bool merges = strides[kB] == 0 && strides[kBZero] == 0;
    for (const Operand operand : {kA, kOut, kC, kAZero, kScale})
      merges = merges && (problem.m == 1 || strides[operand] == problem.m * problem[operand].row_bytes());
    if (!merges) break;
    for (const Operand operand : {kA, kOut, kC, kAZero, kScale}) {
      if (problem.m == 1)
        problem[operand].row_stride = strides[operand] / element_bytes(problem[operand].dtype);
    }
    problem.m *= size;
  }
  // An axis of one element is as good as contiguous.
  if (problem.m == 1) problem[kA].row_stride = problem[kOut].row_stride = 1;
  if (problem.n == 1) problem[kB].column_stride = problem[kOut].column_stride = 1;
  if (problem.k == 1) problem[kA].column_stride = problem[kB].row_stride = 1;
}

void ProductArguments::place(Operand operand, const ConstView& view, bool has_rows, bool has_columns) {
  int axis = view.rank();
  const auto next_stride = [&] { return --axis < 0 || view.shape[axis] == 1 ? 0 : view.strides[axis]; };
  Matrix& matrix = problem[operand];
  matrix.data = as_operand(view.data);
  matrix.dtype = view.dtype;
  matrix.column_stride = has_columns ? next_stride() : 0;
  matrix.row_stride = has_rows ? next_stride() : 0;
  for (int outer = batch.rank - 1; outer >= 0; --outer)
    batch.strides[outer][operand] = next_stride() * element_bytes(view.dtype);
}

}  // namespace kernlet
