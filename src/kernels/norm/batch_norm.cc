#include "kernels/common/views.h"
#include "kernels/elementwise/functions.h"
#include "kernels/norm/arguments.h"

namespace kernlet {

void batch_norm(const ConstView& x, const ConstView& mean, const ConstView& variance, const ConstView& weight,
                const ConstView& bias, double eps, const View& out, Executor& executor) {
  check_channel_norm("batch_norm", x,
                     {{"mean", mean}, {"variance", variance}, {"weight", weight}, {"bias", bias}}, eps, out);
  require(!mean.absent() && !variance.absent(), "batch_norm: mean or variance is missing");
  const float one = 1, nothing = -0.0F;
  const DType working = x.dtype == DType::f64 || out.dtype == DType::f64 ? DType::f64 : DType::f32;
  // The factors of this many channels are on the stack at a time.
  constexpr int64_t kChannels = 2048;
  double storage[kChannels];
  for (int64_t first = 0; first == 0 || first < x.shape[1]; first += kChannels) {
    const int64_t count = std::min(kChannels, x.shape[1] - first);
    const auto part = [&](const ConstView& view, const float* otherwise = nullptr) {
      return view.absent() ? ConstView(otherwise, {}) : slice(view, 0, first, count);
    };
    const View factors(storage, working, {count}, {1});
    constexpr ChainStep kFactor[] = {
        {Function::add, {0, 1}}, {Function::sqrt, {3}}, {Function::divide, {2, 4}}};
    evaluate("batch_norm", std::array{part(variance), ConstView(&eps, {}), part(weight, &one)}, kFactor,
             factors, executor);

    // The mean comes off first: folded into the bias, a large one would cancel.
    constexpr ChainStep kApply[] = {{Function::subtract, {0, 1}}, {Function::multiply_add, {4, 2, 3}}};
    const auto spread = [&](const ConstView& view) { return with_trailing_axes(view, x.rank() - 2); };
    evaluate("batch_norm",
             std::array{slice(x, 1, first, count), spread(part(mean)), spread(factors),
                        spread(part(bias, &nothing))},
             kApply, slice(out, 1, first, count), executor);
  }
}

}  // namespace kernlet
