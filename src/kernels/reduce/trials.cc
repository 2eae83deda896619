#include "kernels/reduce/reference.h"
#include "kernels/registry/registry.h"
#include "kernlet/reduce.h"

namespace kernlet {
namespace {

using Reference = Numbers (*)(const Numbers&, size_t, size_t);

// [outer, length, inner]: long rows, short ones, or columns.
Dims draw_shape(Inputs& inputs) {
  const bool is_large = inputs.one_in(6);
  const int64_t outer = inputs.m(inputs.between(1, 20));
  if (inputs.one_in(3))
    return {outer % 3 + 1, inputs.between(1, 40), inputs.between(2, is_large ? 1100 : 40)};
  return {outer, inputs.k(inputs.between(1, is_large ? 6000 : inputs.one_in(3) ? 8 : 300)), 1};
}

auto softmax_trial(void (*tuned)(const ConstView&, int, const View&, Executor&), Reference plain) {
  return [=](Inputs& inputs, DType dtype) {
    const View x = inputs.values(draw_shape(inputs), dtype, 3),
               out = inputs.output(x.shape, inputs.mostly(dtype));
    return trial_into(
        out, [=](Executor& executor) { tuned(x, 1, out, executor); },
        [=] { return plain(numbers_of(x), x.shape[1], x.shape[2]); });
  };
}

auto reduction_trial(void (*tuned)(const ConstView&, std::span<const int>, const View&, Executor&),
                     Reference plain) {
  return [=](Inputs& inputs, DType dtype) {
    // A mean away from 0 keeps a lone sum from cancelling.
    const View x = inputs.values(draw_shape(inputs), dtype, 0.25, 0.25);
    const std::vector<int> axes = inputs.one_in(4) && x.shape[2] > 1 ? std::vector{0, 1} : std::vector{1};
    const View out = inputs.output(reduced_shape(x.shape, axes, inputs.one_in(2)), inputs.mostly(dtype));
    return trial_into(
        out, [=](Executor& executor) { tuned(x, axes, out, executor); },
        [=] { return plain(numbers_of(x), x.shape.product() / out.shape.product(), x.shape[2]); });
  };
}

Trial argmax_trial(Inputs& inputs, DType dtype) {
  const View x = inputs.values(draw_shape(inputs), dtype),
             out = inputs.output({x.shape[0], x.shape[2]}, DType::i64);
  return trial_into(
      out, [=](Executor& executor) { argmax(x, 1, out, executor); },
      [=] { return reference::argmax(numbers_of(x), x.shape[1], x.shape[2]); });
}

}  // namespace

void list_reduce_kernels(KernelList& kernels) {
  list_in_both_precisions(kernels, "softmax", 1e-6, 1e-14, softmax_trial(softmax, reference::softmax));
  list_in_both_precisions(kernels, "log_softmax", 1e-6, 1e-14,
                          softmax_trial(log_softmax, reference::log_softmax));
  list_in_both_precisions(kernels, "sum", 1e-6, 1e-14, reduction_trial(sum, reference::sum));
  list_in_both_precisions(kernels, "mean", 1e-6, 1e-14, reduction_trial(mean, reference::mean));
  list_in_both_precisions(kernels, "max", 0, 0, reduction_trial(max, reference::max));
  list_in_both_precisions(kernels, "min", 0, 0, reduction_trial(min, reference::min));
  list_in_both_precisions(kernels, "argmax", 0, 0, argmax_trial);
}

}  // namespace kernlet
