// The products return None for an argument that is not ready for them: see numpy.h.

#include "kernlet/matmul.h"

#include "bindings/arrays.h"
#include "bindings/numpy.h"
#include "bindings/workspace.h"
#include "kernels/matmul/arguments.h"

namespace kernlet::python {
namespace {

// `a` and `b`, of which the second may be packed.
class Operands {
 public:
  Operands(nb::handle a, nb::handle b) : a_(a), b_(b) {
    if (!b_) nb::try_cast(b, packed_, false);
    usable_ = a_ && !a.is_none() && (packed_ != nullptr || (b_ && !b.is_none()));
  }

  explicit operator bool() const { return usable_; }
  DType a_type() const { return a_.view().dtype; }
  DType b_type() const { return packed_ != nullptr ? packed_->dtype() : b_.view().dtype; }

  // Calls kernel(a, b, out, workspace) without the GIL, and returns `out`, which it makes if need be.
  template <class Kernel>
  nb::object multiply(const char* operation, nb::handle given_out, DType out_type,
                      const Kernel& kernel) const {
    nb::object result = nb::borrow(given_out);
    if (result.is_none()) {
      const Dims b_shape = packed_ != nullptr ? Dims{packed_->rows(), packed_->columns()} : b_.view().shape;
      result = new_array(product_shape(operation, a_.view().shape, b_shape), out_type);
    }
    const Borrowed out(result, true);
    if (!out) return nb::none();
    {
      const nb::gil_scoped_release released;
      kernel(a_.view(), packed_ != nullptr ? RightOperand(*packed_) : RightOperand(b_.view()), out.view(),
             workspace(matmul_workspace_bytes(threads())));
    }
    // As in NumPy, two vectors give a scalar.
    if (given_out.is_none() && out.view().rank() == 0) return result[nb::tuple()];
    return result;
  }

 private:
  Borrowed a_;
  Borrowed b_;
  const PackedMatrix* packed_ = nullptr;
  bool usable_;
};

// An array of the operand's type, or an int in its range.
class ZeroPoint {
 public:
  ZeroPoint(nb::handle value, DType dtype) : array_(value), view_(array_.view()) {
    usable_ = array_ && !value.is_none() && view_.dtype == dtype;
    const int lowest = dtype == DType::i8 ? -128 : 0;
    int number = 0;
    if (!PyLong_CheckExact(value.ptr()) || !nb::try_cast(value, number)) return;
    usable_ = number >= lowest && number < lowest + 256;
    byte_ = static_cast<uint8_t>(number);
    if (number != 0) view_ = {&byte_, dtype, {}, {}};
  }

  explicit operator bool() const { return usable_; }
  const ConstView& view() const { return view_; }

 private:
  Borrowed array_;
  ConstView view_;
  uint8_t byte_ = 0;
  bool usable_;
};

nb::object call_matmul(nb::handle a, nb::handle b, nb::handle out) {
  const Operands operands(a, b);
  if (!operands) return nb::none();
  return operands.multiply("matmul", out, operands.a_type(),
                           [](const auto&... arguments) { matmul(arguments...); });
}

nb::object call_gemm(nb::handle a, nb::handle b, nb::handle c, nb::handle given_alpha, nb::handle given_beta,
                     nb::handle out) {
  const Operands operands(a, b);
  const Borrowed bias(c);
  if (!operands || !bias || !PyFloat_CheckExact(given_alpha.ptr()) || !PyFloat_CheckExact(given_beta.ptr()))
    return nb::none();
  const double alpha = PyFloat_AsDouble(given_alpha.ptr()), beta = PyFloat_AsDouble(given_beta.ptr());
  return operands.multiply(
      "gemm", out, operands.a_type(),
      [&](const ConstView& left, const RightOperand& right, const View& result, Workspace memory) {
        gemm(left, right, bias.view(), alpha, beta, result, memory);
      });
}

nb::object call_matmul_integer(nb::handle a, nb::handle b, nb::handle a_zero, nb::handle b_zero,
                               nb::handle out) {
  const Operands operands(a, b);
  const ZeroPoint of_a(a_zero, operands.a_type()), of_b(b_zero, operands.b_type());
  if (!operands || !of_a || !of_b) return nb::none();
  return operands.multiply(
      "matmul_integer", out, DType::i32,
      [&](const ConstView& left, const RightOperand& right, const View& result, Workspace memory) {
        matmul_integer(left, right, of_a.view(), of_b.view(), result, memory);
      });
}

}  // namespace

void bind_matmul(nb::module_& module) {
  nb::class_<PackedMatrix>(module, "PackedMatrix").def("__init__", [](PackedMatrix* self, nb::handle b) {
    const Borrowed matrix(b);
    const nb::gil_scoped_release released;
    new (self) PackedMatrix(matrix.view());
  });
  const auto any = [] { return nb::arg().none(); };
  module.def("matmul", call_matmul, any(), any(), any());
  module.def("gemm", call_gemm, any(), any(), any(), any(), any(), any());
  module.def("matmul_integer", call_matmul_integer, any(), any(), any(), any(), any());
}

}  // namespace kernlet::python
