#include "kernlet/matmul.h"

#include "bindings/arrays.h"
#include "bindings/call.h"
#include "bindings/workspace.h"
#include "kernels/matmul/arguments.h"

namespace kernlet::python {
namespace {

// A call with `a` and `b`, of which the second may be packed.
class Product : public Call {
 public:
  Product(const char* name, nb::handle a, nb::handle b) : Call(name) {
    if (nb::isinstance<PackedMatrix>(a)) fail(name, ": a is a PackedMatrix, which only a product's b can be");
    a_ = input("a", a);
    if (!nb::try_cast(b, packed_, false) || packed_ == nullptr) b_ = input("b", b);
  }

  DType a_type() const { return a_.dtype; }
  DType b_type() const { return packed_ != nullptr ? packed_->dtype() : b_.dtype; }

  // An array of the operand's type, or integers in its range.
  ConstView zero_point(const char* name, nb::handle value, DType dtype, uint8_t& byte) {
    const int lowest = dtype == DType::i8 ? -128 : 0;
    if (int number = 0; PyLong_CheckExact(value.ptr()) && nb::try_cast(value, number) && number >= lowest &&
                        number < lowest + 256) {
      byte = static_cast<uint8_t>(number);
      return number == 0 ? ConstView{} : ConstView(&byte, dtype, {}, {});
    }
    if (const Borrowed array(value); array && !value.is_none() && array.view().dtype == dtype)
      return array.view();
    return converted(helper("zero_point")(name, value, dtype == DType::i8));
  }

  // Calls kernel(a, b, out, workspace).
  template <class Kernel>
  nb::object multiply(nb::handle out, DType out_type, const Kernel& kernel) {
    const Dims b_shape = packed_ != nullptr ? Dims{packed_->rows(), packed_->columns()} : b_.shape;
    const View product =
        result(out, out.is_none() ? product_shape(operation(), a_.shape, b_shape) : Dims{}, out_type);
    nb::object array = run([&] {
      kernel(a_, packed_ != nullptr ? RightOperand(*packed_) : RightOperand(b_), product,
             workspace(matmul_workspace_bytes(threads())));
    });
    // As in NumPy, two vectors give a scalar.
    if (out.is_none() && product.rank() == 0) return array[nb::tuple()];
    return array;
  }

 private:
  ConstView a_;
  ConstView b_;
  const PackedMatrix* packed_ = nullptr;
};

nb::object run_matmul(nb::handle a, nb::handle b, nb::handle out) {
  Product call("matmul", a, b);
  return call.multiply(out, call.a_type(), [](const auto&... arguments) { matmul(arguments...); });
}

nb::object run_gemm(nb::handle a, nb::handle b, nb::handle c, nb::handle given_alpha, nb::handle given_beta,
                    nb::handle out) {
  Product call("gemm", a, b);
  const bool is_number = !Borrowed(c) && nb::isinstance(c, nb::module_::import_("numbers").attr("Real"));
  const ConstView bias =
      is_number ? call.number("c", c, call.a_type() == DType::f64 ? DType::f64 : DType::f32, false)
                : call.optional_input("c", c);
  const double alpha = call.real("alpha", given_alpha), beta = call.real("beta", given_beta);
  return call.multiply(out, call.a_type(),
                       [&](const ConstView& left, const RightOperand& right, const View& result,
                           Workspace memory) { gemm(left, right, bias, alpha, beta, result, memory); });
}

nb::object run_matmul_integer(nb::handle a, nb::handle b, nb::handle a_zero, nb::handle b_zero,
                              nb::handle out) {
  Product call("matmul_integer", a, b);
  uint8_t bytes[2];
  const ConstView of_a = call.zero_point("a_zero_point", a_zero, call.a_type(), bytes[0]),
                  of_b = call.zero_point("b_zero_point", b_zero, call.b_type(), bytes[1]);
  return call.multiply(out, DType::i32,
                       [&](const ConstView& left, const RightOperand& right, const View& result,
                           Workspace memory) { matmul_integer(left, right, of_a, of_b, result, memory); });
}

}  // namespace

void bind_matmul(nb::module_& module) {
  nb::class_<PackedMatrix>(module, "PackedMatrix").def("__init__", [](PackedMatrix* self, nb::handle b) {
    Call call("PackedMatrix");
    const ConstView matrix = call.input("b", b);
    call.run([&] { new (self) PackedMatrix(matrix); });
  });
  define(module, "matmul", run_matmul);
  define(module, "gemm", run_gemm);
  define(module, "matmul_integer", run_matmul_integer);
}

}  // namespace kernlet::python
