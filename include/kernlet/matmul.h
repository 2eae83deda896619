#pragma once

#include <memory>
#include <span>

#include "kernlet/executor.h"
#include "kernlet/view.h"

namespace kernlet {

/// A constant right operand [K, N] of any type that the products below take, packed once. Immutable;
/// copies share memory.
///
/// Packing goes into `storage` if any is lent, which must outlive the matrix, else into new memory.
class KERNLET_API PackedMatrix {
 public:
  explicit PackedMatrix(const ConstView& b, std::span<std::byte> storage = {},
                        Executor& executor = default_executor());

  static int64_t storage_bytes(DType dtype, int64_t rows, int64_t columns);

  DType dtype() const { return dtype_; }
  int64_t rows() const { return rows_; }
  int64_t columns() const { return columns_; }

 private:
  friend class RightOperand;

  std::shared_ptr<std::byte> data_;
  DType dtype_;
  int64_t rows_;
  int64_t columns_;
};

/// What a product takes as `b`: a view, or a PackedMatrix.
class KERNLET_API RightOperand {
 public:
  RightOperand(const ConstView& view) : view_(view) {}
  RightOperand(const View& view) : view_(view) {}
  template <class T>
  RightOperand(const T* first, const Dims& sizes) : view_(first, sizes) {}
  template <class T>
  RightOperand(const T* first, const Dims& sizes, const Dims& steps) : view_(first, sizes, steps) {}
  RightOperand(const PackedMatrix& matrix);

 private:
  friend class ProductArguments;

  ConstView view_;
  bool packed_ = false;
};

/// Enough for any of these products on `threads` threads, whatever its size: about 2 MB for each. With
/// less, fewer threads are used.
KERNLET_API int64_t matmul_workspace_bytes(int threads);

/// The shape of a @ b by NumPy's rules: leading axes broadcast, and an operand of rank 1 is a vector.
KERNLET_API Dims matmul_shape(const Dims& a, const Dims& b);

/// out = a @ b, in f32, f64, f16 or bf16. All three have one type, except that half operands may give an
/// f32 `out`. `out` may share no memory with an operand.
KERNLET_API void matmul(const ConstView& a, const RightOperand& b, const View& out, Workspace workspace,
                        Executor& executor = default_executor());

/// out = alpha * a @ b + beta * c. `c` is {}, or broadcasts to the shape of `out`, and may be `out` itself.
/// It has a type that `out` could have, and is not read if beta is 0.
KERNLET_API void gemm(const ConstView& a, const RightOperand& b, const ConstView& c, double alpha,
                      double beta, const View& out, Workspace workspace,
                      Executor& executor = default_executor());

/// out = (a - a_zero_point) @ (b - b_zero_point), for operands in i8 or u8, and `out` in i32. Exact; a
/// result that does not fit wraps around.
///
/// A zero point is {} for 0, or has its operand's type. It is one number, or one for each row of `a`
/// ([M] or [..., M, 1]) or each column of `b` ([N] or [..., 1, N]).
KERNLET_API void matmul_integer(const ConstView& a, const RightOperand& b, const ConstView& a_zero_point,
                                const ConstView& b_zero_point, const View& out, Workspace workspace,
                                Executor& executor = default_executor());

}  // namespace kernlet
