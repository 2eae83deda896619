// The public functions, each as a chain.

#include "kernels/elementwise/functions.h"

#include "kernels/common/views.h"

namespace kernlet {
namespace {

bool is_just_two(const ConstView& x) {
  if (x.data == nullptr || x.shape.product() != 1) return false;
  if (x.dtype == DType::f16) return to_float(*static_cast<const Float16*>(x.data)) == 2;
  if (x.dtype == DType::bf16) return to_float(*static_cast<const BFloat16*>(x.data)) == 2;
  if (x.dtype == DType::f32) return *static_cast<const float*>(x.data) == 2;
  return x.dtype == DType::f64 && *static_cast<const double*>(x.data) == 2;
}

// [batch, channels] or [channels], with axes of size 1 after it up to the rank of x.
ConstView per_channel(const char* argument, const ConstView& view, const ConstView& x) {
  require(view.rank() == 1 || view.rank() == 2, "film: ", argument, " has shape ", view.shape,
          "; expected [batch, channels] or [channels]");
  require_broadcasts("film", argument, view, {x.shape[0], x.shape[1]}, kAllTypes);
  return with_trailing_axes(view, x.rank() - 2);
}

}  // namespace

void evaluate(Function function, std::span<const ConstView> inputs, const View& out, Executor& executor) {
  // Squares are most of the powers in real models.
  const bool squares = function == Function::power && is_real(inputs[0].dtype) && is_just_two(inputs[1]);
  const ChainStep step = squares ? ChainStep{Function::multiply, {0, 0}} : ChainStep{function, {0, 1, 2}};
  evaluate(info(function).name, inputs, {&step, 1}, out, executor);
}

#define KERNLET_DEFINE_unary(name)                                     \
  void name(const ConstView& x, const View& out, Executor& executor) { \
    evaluate(Function::name, {&x, 1}, out, executor);                  \
  }
#define KERNLET_DEFINE_binary(name)                                                        \
  void name(const ConstView& a, const ConstView& b, const View& out, Executor& executor) { \
    evaluate(Function::name, std::array{a, b}, out, executor);                             \
  }
#define KERNLET_DEFINE_comparison KERNLET_DEFINE_binary
#define KERNLET_DEFINE_ternary(name)
#define KERNLET_DEFINE_choice(name)
#define KERNLET_FUNCTION(name, form, takes, cycles) KERNLET_DEFINE_##form(name)
#include "kernels/elementwise/functions.inc"

void cast(const ConstView& x, const View& out, Executor& executor) {
  evaluate("cast", {&x, 1}, {}, out, executor);
}

void gated_activation(const ConstView& gate, const ConstView& up, Activation activation, const View& out,
                      Executor& executor) {
  const Function function = activation == Activation::silu   ? Function::silu
                            : activation == Activation::gelu ? Function::gelu
                                                             : Function::gelu_tanh;
  const ChainStep steps[] = {{function, {0}}, {Function::multiply, {2, 1}}};
  evaluate("gated_activation", std::array{gate, up}, steps, out, executor);
}

void where(const ConstView& condition, const ConstView& a, const ConstView& b, const View& out,
           Executor& executor) {
  evaluate(Function::where, std::array{condition, a, b}, out, executor);
}

void clip(const ConstView& x, const ConstView& low, const ConstView& high, const View& out,
          Executor& executor) {
  if (!low.absent() && !high.absent())
    return evaluate(Function::clip, std::array{x, low, high}, out, executor);
  const ChainStep step{low.absent() ? Function::minimum : Function::maximum, {0, 1}};
  evaluate("clip", std::array{x, !low.absent() ? low : !high.absent() ? high : x}, {&step, 1}, out, executor);
}

void film(const ConstView& x, const ConstView& scale, const ConstView& shift, const View& out,
          Executor& executor) {
  require(x.rank() >= 2, "film: x has shape ", x.shape, "; expected [batch, channels, ...]");
  const ChainStep step{Function::multiply_add, {0, 1, 2}};
  evaluate("film", std::array{x, per_channel("scale", scale, x), per_channel("shift", shift, x)}, {&step, 1},
           out, executor);
}

}  // namespace kernlet
