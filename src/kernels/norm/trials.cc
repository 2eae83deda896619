#include "kernels/common/views.h"
#include "kernels/norm/reference.h"
#include "kernels/registry/registry.h"
#include "kernlet/norm.h"

namespace kernlet {
namespace {

constexpr double kEps = 1e-5;

Trial row_norm_trial(Inputs& inputs, DType dtype, bool centres) {
  const Dims shape{inputs.unless_timed(inputs.between(1, 3), 1), inputs.m(inputs.between(1, 12)),
                   inputs.k(inputs.between(3, inputs.one_in(4) ? 1200 : 100))};
  const auto parameter = [&] {
    if (inputs.one_in(6)) return View{};
    const Dims own = inputs.one_in(3) ? inputs.broadcasting_to(shape) : Dims{shape[2]};
    return inputs.values(own, inputs.mostly(dtype));
  };
  const View x = inputs.values(shape, dtype, 1, centres ? 2 : 0), weight = parameter(),
             bias = centres ? parameter() : View{};
  NormOptions options{kEps, inputs.one_in(4) ? 1 : 2, inputs.one_in(6) ? DType::f64 : DType::f32};
  if (inputs.one_in(4)) options.residual = inputs.values(shape, dtype);
  const View out = inputs.output(shape, inputs.mostly(dtype));
  const auto run = [=](Executor& executor) {
    centres ? layer_norm(x, weight, bias, options, out, executor)
            : rms_norm(x, weight, options, out, executor);
  };
  return trial_into(out, run, [=] {
    Numbers sum = numbers_of(x);
    const Numbers residual = numbers_of(options.residual);
    for (size_t i = 0; i < residual.size(); ++i) sum[i] += residual[i];
    const int64_t length = shape[2] * (options.axis == 1 ? shape[1] : 1);
    return centres
               ? reference::layer_norm(sum, length, numbers_of(weight, shape), numbers_of(bias, shape), kEps)
               : reference::rms_norm(sum, length, numbers_of(weight, shape), kEps);
  });
}

Trial channel_norm_trial(Inputs& inputs, DType dtype, bool in_groups) {
  const int64_t groups = inputs.unless_timed(inputs.between(1, 4), 8),
                channels = inputs.k(groups * inputs.between(2, 9), groups);
  const Dims shape{inputs.unless_timed(inputs.between(1, 3), 1), channels,
                   inputs.m(inputs.between(2, inputs.one_in(4) ? 900 : 40))};
  const View x = inputs.values(shape, dtype, 1, 2), out = inputs.output(shape, inputs.mostly(dtype));
  const View weight = inputs.values({channels}, dtype), bias = inputs.values({channels}, dtype);
  const View mean = inputs.values({channels}, dtype), variance = inputs.values({channels}, dtype, 1, 4);
  const auto spread = [=](const View& view) { return numbers_of(with_trailing_axes(view, 1), shape); };
  if (in_groups) {
    return trial_into(
        out, [=](Executor& executor) { group_norm(x, groups, weight, bias, kEps, out, executor); },
        [=] {
          return reference::layer_norm(numbers_of(x), channels / groups * shape[2], spread(weight),
                                       spread(bias), kEps);
        });
  }
  return trial_into(
      out, [=](Executor& executor) { batch_norm(x, mean, variance, weight, bias, kEps, out, executor); },
      [=] {
        return reference::batch_norm(numbers_of(x), spread(mean), spread(variance), spread(weight),
                                     spread(bias), kEps);
      });
}

}  // namespace

void list_norm_kernels(KernelList& kernels) {
  list_in_both_precisions(kernels, "rms_norm", 1e-6, 1e-14,
                          [](Inputs& inputs, DType dtype) { return row_norm_trial(inputs, dtype, false); });
  list_in_both_precisions(kernels, "layer_norm", 1e-6, 1e-14,
                          [](Inputs& inputs, DType dtype) { return row_norm_trial(inputs, dtype, true); });
  list_in_both_precisions(kernels, "group_norm", 1e-6, 1e-14, [](Inputs& inputs, DType dtype) {
    return channel_norm_trial(inputs, dtype, true);
  });
  list_in_both_precisions(kernels, "batch_norm", 1e-6, 1e-14, [](Inputs& inputs, DType dtype) {
    return channel_norm_trial(inputs, dtype, false);
  });
}

}  // namespace kernlet
