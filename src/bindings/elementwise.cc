// The elementwise kernels and the copies.

#include "kernlet/elementwise.h"

#include <nanobind/stl/array.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include "bindings/arrays.h"
#include "bindings/call.h"
#include "kernels/common/views.h"
#include "kernels/elementwise/functions.h"
#include "kernlet/copy.h"

namespace kernlet::python {
namespace {

// The type that holds both. A mix of floats and integers is left for the kernel to refuse.
DType promoted(DType a, DType b) {
  if (a == b || b == DType::boolean || (a != DType::boolean && is_real(a) != is_real(b))) return a;
  if (a == DType::boolean) return b;
  if (element_bytes(a) == 2 && element_bytes(b) == 2) return DType::f32;
  return element_bytes(a) > element_bytes(b) ? a : b;
}

// Reads arrays and Python numbers, which take the arrays' type, and makes the result. As in PyTorch,
// arithmetic on half types takes a number in f32, and a comparison does not.
template <class Values>
View read_operands(Call& call, const Values& values, std::span<ConstView> views, bool gives_flags,
                   nb::handle out) {
  DType dtype = DType::boolean;
  Dims shape;
  bool has_fraction = false;
  for (size_t i = 0; i < views.size(); ++i) {
    has_fraction |= PyFloat_CheckExact(nb::handle(values[i]).ptr());
    if (is_python_number(values[i])) continue;
    views[i] = call.input(input_name(i, views.size()), values[i]);
    dtype = promoted(dtype, views[i].dtype);
    shape = broadcast_shape(call.operation(), shape, views[i].shape);
  }
  for (size_t i = 0; i < views.size(); ++i) {
    if (!is_python_number(values[i])) continue;
    if (dtype == DType::boolean) dtype = has_fraction ? DType::f64 : DType::i64;
    views[i] = call.number(input_name(i, views.size()), values[i], dtype, !gives_flags);
  }
  return call.result(out, shape, gives_flags ? DType::boolean : dtype);
}

nb::object apply(int index, nb::handle a, nb::handle b, nb::handle c, nb::handle out) {
  const FunctionInfo& function = kFunctions.at(index);
  Call call(function.name);
  ConstView views[3];
  const std::span inputs(views, arity(function.form));
  const View result =
      read_operands(call, std::array{a, b, c}, inputs, function.form == Form::comparison, out);
  return call.run([&] { evaluate(static_cast<Function>(index), inputs, result, default_executor()); });
}

nb::object run_chain(const nb::tuple& values, const std::vector<std::pair<int, std::array<int, 3>>>& given,
                     nb::handle out) {
  Call call("chain");
  std::vector<ChainStep> steps;
  steps.reserve(given.size());
  for (const auto& [function, operands] : given) steps.push_back({static_cast<Function>(function), operands});
  std::vector<ConstView> inputs(values.size());
  const bool gives_flags = !steps.empty() && info(steps.back().function).form == Form::comparison;
  const View result = read_operands(call, values, inputs, gives_flags, out);
  return call.run([&] { chain(inputs, steps, result); });
}

nb::object run_leaky_relu(nb::handle x, nb::handle slope, nb::handle out) {
  Call call("leaky_relu");
  const ConstView input = call.input("x", x);
  require_type("leaky_relu", "x", input.dtype, kRealTypes);
  const ConstView factor =
      is_python_number(slope) ? call.number("slope", slope, input.dtype, true) : call.input("slope", slope);
  const View result = call.result(out, broadcast_shape("leaky_relu", input.shape, factor.shape), input.dtype);
  return call.run([&] { leaky_relu(input, factor, result); });
}

nb::object run_clip(nb::handle x, nb::handle low, nb::handle high, nb::handle out) {
  Call call("clip");
  // With no bound at all, x is its own.
  const nb::handle values[] = {x, !low.is_none() ? low : !high.is_none() ? high : x, high};
  ConstView views[3];
  const size_t count = low.is_none() || high.is_none() ? 2 : 3;
  const View result = read_operands(call, values, std::span(views, count), false, out);
  return call.run([&] {
    clip(views[0], low.is_none() ? ConstView{} : views[1], high.is_none() ? ConstView{} : views[count - 1],
         result);
  });
}

nb::object run_gated(Activation activation, nb::handle gate, nb::handle up, nb::handle out) {
  Call call("gated_activation");
  ConstView views[2];
  const View result = read_operands(call, std::array{gate, up}, views, false, out);
  return call.run([&] { gated_activation(views[0], views[1], activation, result); });
}

nb::object run_film(nb::handle x, nb::handle scale, nb::handle shift, nb::handle out) {
  Call call("film");
  const ConstView input = call.input("x", x), factor = call.input("scale", scale),
                  term = call.input("shift", shift);
  const View result = call.result(out, input.shape, input.dtype);
  return call.run([&] { film(input, factor, term, result); });
}

nb::object run_cast(nb::handle x, DType dtype, nb::handle out) {
  Call call("cast");
  const ConstView input = call.input("x", x);
  const View result = call.result(out, input.shape, dtype);
  require_type("cast", "out", result.dtype, {dtype});
  return call.run([&] { cast(input, result); });
}

nb::object run_copy(nb::handle x, nb::handle out) {
  Call call("contiguous");
  const ConstView input = call.input("x", x);
  const View result = call.result(out, input.shape, input.dtype);
  return call.run([&] { copy(input, result); });
}

nb::object run_split(nb::handle x, const nb::list& sizes, nb::handle given_axis, nb::handle out) {
  Call call("split");
  const ConstView input = call.input("x", x);
  const int axis = checked_axis("split", call.axis(given_axis), input.shape);
  std::vector<View> parts;
  nb::list arrays;
  int64_t left = input.shape[axis];
  for (const nb::handle size : sizes) {
    Dims shape = input.shape;
    shape[axis] = call.whole("a size", size);
    require(shape[axis] >= 0 && shape[axis] <= left, "split: a size of ", shape[axis], ", with ", left,
            " left along axis ", axis, " of shape ", input.shape);
    left -= shape[axis];
    parts.push_back(
        call.result(out.is_none() ? nb::none() : nb::object(out[parts.size()]), shape, input.dtype));
    require_shape("split", "out", parts.back(), shape, {input.dtype});
    arrays.append(call.last_result());
  }
  call.run([&] { split(input, axis, parts); });
  return arrays;
}

nb::object run_concat(const nb::list& arrays, nb::handle given_axis, nb::handle out) {
  Call call("concat");
  std::vector<ConstView> parts;
  for (const nb::handle array : arrays) parts.push_back(call.input("a part", array));
  require(!parts.empty(), "concat: no parts; expected at least one");
  Dims shape = parts[0].shape;
  const int axis = checked_axis("concat", call.axis(given_axis), shape);
  for (const ConstView& part : std::span(parts).subspan(1)) shape[axis] += part.shape[axis];
  const View result = call.result(out, shape, parts[0].dtype);
  return call.run([&] { concat(std::span<const ConstView>(parts), axis, result); });
}

}  // namespace

void bind_elementwise(nb::module_& module) {
  nb::dict functions;
  for (int index = 0; const FunctionInfo& function : kFunctions)
    functions[function.name] = nb::make_tuple(index++, arity(function.form));
  module.attr("functions") = functions;
  nb::enum_<Activation>(module, "Activation")
      .value("silu", Activation::silu)
      .value("gelu", Activation::gelu)
      .value("gelu_tanh", Activation::gelu_tanh);
  define(module, "apply", apply);
  define(module, "chain", run_chain);
  define(module, "leaky_relu", run_leaky_relu);
  define(module, "clip", run_clip);
  define(module, "gated_activation", run_gated);
  define(module, "film", run_film);
  define(module, "cast", run_cast);
  define(module, "copy", run_copy);
  define(module, "split", run_split);
  define(module, "concat", run_concat);
}

}  // namespace kernlet::python
