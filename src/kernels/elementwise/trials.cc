#include "kernels/elementwise/reference.h"
#include "kernels/registry/registry.h"
#include "kernlet/elementwise.h"

namespace kernlet {
namespace {

Dims draw_shape(Inputs& inputs) {
  return {inputs.unless_timed(inputs.between(1, 3), 1), inputs.m(inputs.between(1, 3)),
          inputs.k(inputs.between(1, 5000))};
}

// `tuned` takes (a, b, out, executor), and `plain` two numbers.
template <class Tuned, class Plain>
KernelEntry binary(const char* name, double tolerance, Tuned tuned, Plain plain, float mean = 0) {
  return {name, tolerance, [=](Inputs& inputs) -> Trial {
            const View a = inputs.gaussian(draw_shape(inputs), 3, mean), b = inputs.gaussian(a.shape);
            const View out = inputs.output(a.shape);
            const auto reference = [=] {
              Numbers expected = numbers_of(a);
              const Numbers second = numbers_of(b);
              for (size_t i = 0; i < expected.size(); ++i) expected[i] = plain(expected[i], second[i]);
              return rounded_to_f32(expected);
            };
            return {[=](Executor& executor) { tuned(a, b, out, executor); }, [=] { return numbers_of(out); },
                    reference};
          }};
}

KernelEntry unary(const char* name, double tolerance, void (*tuned)(const ConstView&, const View&, Executor&),
                  double (*plain)(double), float mean = 0) {
  return binary(
      name, tolerance,
      [=](const View& x, const View&, const View& out, Executor& executor) { tuned(x, out, executor); },
      [=](double x, double) { return plain(x); }, mean);
}

KernelEntry gated(const char* name, Activation activation, double (*plain)(double)) {
  return binary(
      name, 1e-6,
      [=](const View& gate, const View& up, const View& out, Executor& executor) {
        gated_activation(activation, gate, up, out, executor);
      },
      [=](double gate, double up) { return plain(gate) * up; });
}

}  // namespace

void list_elementwise_kernels(KernelList& kernels) {
  constexpr float kAlwaysPositive = 10.5F;
  kernels.insert(
      kernels.end(),
      {unary("cast", 0, cast, reference::cast), unary("exp", 1e-6, exp, reference::exp),
       unary("log", 1e-6, log, reference::log, kAlwaysPositive),
       unary("sigmoid", 1e-6, sigmoid, reference::sigmoid), unary("silu", 1e-6, silu, reference::silu),
       unary("gelu", 1e-6, gelu, reference::gelu), unary("gelu_tanh", 1e-6, gelu_tanh, reference::gelu_tanh),
       binary("add", 0, add, std::plus<>()),
       gated("gated_activation/silu", Activation::silu, reference::silu),
       gated("gated_activation/gelu", Activation::gelu, reference::gelu),
       gated("gated_activation/gelu_tanh", Activation::gelu_tanh, reference::gelu_tanh)});
}

}  // namespace kernlet
