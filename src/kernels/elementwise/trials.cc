#include "kernels/common/views.h"
#include "kernels/elementwise/functions.h"
#include "kernels/elementwise/reference.h"
#include "kernels/registry/registry.h"

namespace kernlet {
namespace {

// A few are large enough for threads.
Dims draw_shape(Inputs& inputs) {
  return {inputs.unless_timed(inputs.between(1, 3), 1), inputs.m(inputs.between(1, 6)),
          inputs.k(inputs.between(1, inputs.one_in(12) ? 6000 : 100))};
}

// Step by step, on whole arrays.
Numbers expected_of(const std::vector<ConstView>& operands, std::span<const ChainStep> steps,
                    const View& out) {
  std::vector<Numbers> values;
  values.reserve(operands.size() + steps.size());
  for (const ConstView& operand : operands) values.push_back(numbers_of(operand, out.shape));
  for (const auto& step : steps) {
    Numbers result(out.shape.product());
    const auto operand = [&](int index, size_t i) {
      return index < arity(info(step.function).form) ? values[step.operands[index]][i] : 0;
    };
    for (size_t i = 0; i < result.size(); ++i)
      result[i] = reference::elementwise(step.function, operand(0, i), operand(1, i), operand(2, i));
    values.push_back(result);
  }
  // Arithmetic on half types is in f32.
  const bool is_wide = out.dtype == DType::f64 || operands[0].dtype == DType::f64;
  if (out.dtype == DType::f32 || (is_real(out.dtype) && !is_wide)) return rounded_to_f32(values.back());
  for (double& value : values.back()) value = is_real(out.dtype) ? value : std::trunc(value);
  return values.back();
}

// An operand that keeps the function's result finite, and within f16.
View draw_operand(Inputs& inputs, Function function, int index, const Dims& shape, DType dtype) {
  if (function == Function::where && index == 0) return inputs.values(shape, DType::boolean);
  if (function == Function::power)
    return inputs.values(shape, dtype, index == 0 ? 1 : 0.7F, index == 0 ? 4 : 2);
  const bool is_positive = function == Function::log || function == Function::sqrt ||
                           function == Function::reciprocal || (function == Function::divide && index == 1);
  return inputs.values(shape, dtype, is_real(dtype) || info(function).form == Form::comparison ? 3 : 30,
                       !is_positive     ? 0
                       : is_real(dtype) ? 10.5F
                                        : 106);
}

Trial function_trial(Inputs& inputs, Function function, DType dtype) {
  const Form form = info(function).form;
  const Dims shape = draw_shape(inputs);
  const auto type = [&] {
    return is_real(dtype) ? inputs.mostly(dtype) : inputs.one_in(6) ? DType::i32 : dtype;
  };
  std::vector<ConstView> operands;
  const int64_t whole = inputs.between(0, arity(form) - 1);
  for (int index = 0; index < arity(form); ++index) {
    const Dims own = index == whole ? shape : inputs.broadcasting_to(shape);
    operands.emplace_back(draw_operand(inputs, function, index, own, type()));
  }
  const View out = inputs.output(shape, form == Form::comparison ? DType::boolean : type());
  return trial_into(
      out, [=](Executor& executor) { evaluate(function, operands, out, executor); },
      [=] {
        return expected_of(operands, std::array{ChainStep{function, {0, 1, 2}}}, out);
      });
}

// `tuned` takes (operands, out, executor), and has to do what the steps do.
template <class Tuned>
KernelEntry compound(const char* name, int count, const std::vector<ChainStep>& steps, Tuned tuned) {
  return {name, 1e-6, [=](Inputs& inputs) {
            std::vector<ConstView> operands{inputs.gaussian(draw_shape(inputs), 3)};
            while (std::ssize(operands) < count)
              operands.emplace_back(inputs.gaussian(inputs.broadcasting_to(operands[0].shape)));
            const View out = inputs.output(operands[0].shape, inputs.float_type());
            return trial_into(
                out, [=](Executor& executor) { tuned(operands, out, executor); },
                [=] { return expected_of(operands, steps, out); });
          }};
}

KernelEntry gated(const char* name, Activation activation, Function function) {
  return compound(name, 2, {{function, {0}}, {Function::multiply, {2, 1}}},
                  [=](const auto& operands, const View& out, Executor& executor) {
                    gated_activation(operands[0], operands[1], activation, out, executor);
                  });
}

Trial cast_trial(Inputs& inputs) {
  const auto type = [&] { return static_cast<DType>(inputs.unless_timed(inputs.between(0, 3), 0)); };
  const Dims shape = draw_shape(inputs);
  const View x = inputs.values(shape, type(), 30),
             out = inputs.output(x.shape, inputs.one_in(4) ? DType::i32 : type());
  return trial_into(
      out, [=](Executor& executor) { cast(x, out, executor); }, [=] { return expected_of({x}, {}, out); });
}

Trial film_trial(Inputs& inputs) {
  const View x = inputs.gaussian(draw_shape(inputs)), scale = inputs.gaussian({x.shape[0], x.shape[1]}),
             shift = inputs.gaussian({x.shape[1]});
  const View out = inputs.output(x.shape);
  return trial_into(
      out, [=](Executor& executor) { film(x, scale, shift, out, executor); },
      [=] {
        return expected_of({x, with_trailing_axes(scale, 1), with_trailing_axes(shift, 1)},
                           std::array{ChainStep{Function::multiply_add, {0, 1, 2}}}, out);
      });
}

// These round nothing, or round once to the result's type.
bool is_exact(Function function) {
  using enum Function;
  constexpr Function kExact[] = {relu,     abs,      neg,     floor,   ceil,  round, add,
                                 subtract, multiply, minimum, maximum, where, clip};
  return info(function).form == Form::comparison || std::ranges::find(kExact, function) != std::end(kExact);
}

}  // namespace

void list_elementwise_kernels(KernelList& kernels) {
  for (int index = 0; index < kFunctionCount; ++index) {
    const auto function = static_cast<Function>(index);
    const std::string name = info(function).name;
    const double scale = is_exact(function) ? 0 : 1;
    list_in_both_precisions(kernels, name, scale * 1e-6, scale * 2e-15, [=](Inputs& inputs, DType dtype) {
      return function_trial(inputs, function, dtype);
    });
    if (info(function).takes == Takes::numbers)
      kernels.push_back({name + "/integers", 0, [=](Inputs& inputs) {
                           return function_trial(inputs, function,
                                                 inputs.one_in(2) ? DType::i64 : DType::i32);
                         }});
  }
  const std::vector<ChainStep> steps = {{Function::add, {0, 1}},
                                        {Function::tanh, {3}},
                                        {Function::less, {0, 2}},
                                        {Function::where, {5, 4, 3}},
                                        {Function::multiply, {6, 2}}};
  kernels.insert(kernels.end(),
                 {{"cast", 0, cast_trial},
                  {"film", 1e-6, film_trial},
                  gated("gated_activation/silu", Activation::silu, Function::silu),
                  gated("gated_activation/gelu", Activation::gelu, Function::gelu),
                  gated("gated_activation/gelu_tanh", Activation::gelu_tanh, Function::gelu_tanh),
                  compound("chain", 3, steps, [=](const auto& operands, const View& out, Executor& executor) {
                    chain(operands, steps, out, executor);
                  })});
}

}  // namespace kernlet
