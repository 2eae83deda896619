#include "kernels/norm/reference.h"
#include "kernels/registry/registry.h"
#include "kernlet/norm.h"

namespace kernlet {
namespace {

constexpr float kEps = 1e-5F;

Dims draw_shape(Inputs& inputs) {
  return {inputs.unless_timed(inputs.between(1, 3), 1), inputs.m(inputs.between(1, 12)),
          inputs.k(inputs.between(3, 1200))};
}

Trial rms_norm_trial(Inputs& inputs) {
  const View x = inputs.gaussian(draw_shape(inputs)), weight = inputs.gaussian({x.shape.last()});
  const View out = inputs.output(x.shape);
  return {[=](Executor& executor) { rms_norm(x, weight, kEps, out, executor); },
          [=] { return numbers_of(out); },
          [=] { return reference::rms_norm(numbers_of(x), numbers_of(weight), kEps); }};
}

Trial layer_norm_trial(Inputs& inputs) {
  const View x = inputs.gaussian(draw_shape(inputs), 1, 2), weight = inputs.gaussian({x.shape.last()});
  const View bias = inputs.one_in(2) ? inputs.gaussian(weight.shape) : View{};
  const View out = inputs.output(x.shape);
  return {[=](Executor& executor) { layer_norm(x, weight, bias, kEps, out, executor); },
          [=] { return numbers_of(out); },
          [=] { return reference::layer_norm(numbers_of(x), numbers_of(weight), numbers_of(bias), kEps); }};
}

Trial softmax_trial(Inputs& inputs) {
  const View x = inputs.gaussian(draw_shape(inputs), 3);
  const View out = inputs.output(x.shape);
  return {[=](Executor& executor) { softmax(x, -1, out, executor); }, [=] { return numbers_of(out); },
          [=] { return reference::softmax(numbers_of(x), x.shape.last()); }};
}

}  // namespace

void list_norm_kernels(KernelList& kernels) {
  kernels.push_back({"rms_norm", 1e-6, rms_norm_trial});
  kernels.push_back({"layer_norm", 1e-6, layer_norm_trial});
  kernels.push_back({"softmax", 1e-6, softmax_trial});
}

}  // namespace kernlet
