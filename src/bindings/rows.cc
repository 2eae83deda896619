// Softmax, the reductions and the norms.

#include <numeric>

#include "bindings/arrays.h"
#include "bindings/call.h"
#include "kernels/common/views.h"
#include "kernlet/norm.h"
#include "kernlet/reduce.h"

namespace kernlet::python {
namespace {

nb::object run_softmax(bool logarithm, nb::handle x, nb::handle given_axis, nb::handle out) {
  Call call(logarithm ? "log_softmax" : "softmax");
  const ConstView input = call.input("x", x);
  const int axis = call.axis(given_axis);
  const View result = call.result(out, input.shape, input.dtype);
  return call.run([&] { (logarithm ? log_softmax : softmax)(input, axis, result, default_executor()); });
}

// None is every axis.
std::vector<int> read_axes(const Call& call, nb::handle given, int rank) {
  std::vector<int> axes(given.is_none() ? rank : 0);
  std::iota(axes.begin(), axes.end(), 0);
  if (nb::isinstance<nb::tuple>(given) || nb::isinstance<nb::list>(given)) {
    for (const nb::handle axis : given) axes.push_back(call.axis(axis));
  } else if (!given.is_none()) {
    axes.push_back(call.axis(given));
  }
  return axes;
}

// As in NumPy, a result with no axes is a scalar.
template <class Kernel>
nb::object reduce(Call& call, const ConstView& x, std::span<const int> axes, bool keepdims, DType dtype,
                  nb::handle out, const Kernel& kernel) {
  axis_set(call.operation(), x.shape, axes);
  const Dims shape = reduced_shape(x.shape, axes, keepdims);
  const View result = call.result(out, shape, dtype);
  require_shape(call.operation(), "out", result, shape, kAllTypes);
  nb::object array = call.run([&] { kernel(result); });
  if (out.is_none() && shape.rank() == 0) return array[nb::tuple()];
  return array;
}

nb::object run_reduction(int index, nb::handle x, nb::handle given_axes, bool keepdims, nb::handle out) {
  using Kernel = void (*)(const ConstView&, std::span<const int>, const View&, Executor&);
  constexpr std::array<std::pair<const char*, Kernel>, 4> kKernels{
      {{"sum", sum}, {"mean", mean}, {"max", max}, {"min", min}}};
  const auto& kernel = kKernels.at(index);
  Call call(kernel.first);
  const ConstView input = call.input("x", x);
  const std::vector<int> axes = read_axes(call, given_axes, input.rank());
  return reduce(call, input, axes, keepdims, input.dtype, out,
                [&](const View& result) { kernel.second(input, axes, result, default_executor()); });
}

nb::object run_argmax(nb::handle x, nb::handle given_axis, bool keepdims, nb::handle out) {
  Call call("argmax");
  const ConstView input = call.input("x", x);
  const int axis = call.axis(given_axis);
  return reduce(call, input, {&axis, 1}, keepdims, DType::i64, out,
                [&](const View& result) { argmax(input, axis, result); });
}

nb::object run_norm(bool centres, nb::handle x, nb::handle weight, nb::handle bias, nb::handle eps,
                    nb::handle axis, bool in_f64, nb::handle residual, nb::handle sum, nb::handle mean,
                    nb::handle inverse, nb::handle out) {
  Call call(centres ? "layer_norm" : "rms_norm");
  const ConstView input = call.input("x", x), scale = call.optional_input("weight", weight),
                  shift = call.optional_input("bias", bias);
  const NormOptions options{call.real("eps", eps),
                            call.axis(axis),
                            in_f64 ? DType::f64 : DType::f32,
                            call.optional_input("residual", residual),
                            call.optional_output("sum_out", sum),
                            call.optional_output("mean_out", mean),
                            call.optional_output("inverse_out", inverse)};
  const View result = call.result(out, input.shape, input.dtype);
  return call.run([&] {
    centres ? layer_norm(input, scale, shift, options, result) : rms_norm(input, scale, options, result);
  });
}

nb::object run_group_norm(nb::handle x, nb::handle given_groups, nb::handle weight, nb::handle bias,
                          nb::handle given_eps, nb::handle out) {
  Call call("group_norm");
  const ConstView input = call.input("x", x), scale = call.optional_input("weight", weight),
                  shift = call.optional_input("bias", bias);
  const int64_t groups = call.whole("groups", given_groups);
  const double eps = call.real("eps", given_eps);
  const View result = call.result(out, input.shape, input.dtype);
  return call.run([&] { group_norm(input, groups, scale, shift, eps, result); });
}

nb::object run_batch_norm(nb::handle x, nb::handle mean, nb::handle variance, nb::handle weight,
                          nb::handle bias, nb::handle given_eps, nb::handle out) {
  Call call("batch_norm");
  const ConstView input = call.input("x", x), centre = call.input("mean", mean),
                  spread = call.input("variance", variance);
  const ConstView scale = call.optional_input("weight", weight), shift = call.optional_input("bias", bias);
  const double eps = call.real("eps", given_eps);
  const View result = call.result(out, input.shape, input.dtype);
  return call.run([&] { batch_norm(input, centre, spread, scale, shift, eps, result); });
}

}  // namespace

void bind_rows(nb::module_& module) {
  define(module, "softmax", run_softmax);
  define(module, "reduce", run_reduction);
  define(module, "argmax", run_argmax);
  define(module, "norm", run_norm);
  define(module, "group_norm", run_group_norm);
  define(module, "batch_norm", run_batch_norm);
}

}  // namespace kernlet::python
