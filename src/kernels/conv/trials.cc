#include "kernels/common/views.h"
#include "kernels/conv/reference.h"
#include "kernels/conv/windows.h"
#include "kernels/registry/registry.h"
#include "kernlet/copy.h"

namespace kernlet {
namespace {

using reference::tensor_of;

WindowAxis draw_axis(Inputs& inputs, int64_t most_padding) {
  const auto draw = [&](int64_t lowest, int64_t highest) {
    return inputs.one_in(2) ? inputs.between(lowest, highest) : lowest;
  };
  return {draw(1, 4), draw(1, 3), draw(0, most_padding), draw(0, most_padding)};
}

// Long enough for a window, and at times for several blocks of them.
int64_t draw_length(Inputs& inputs, int64_t taps, const WindowAxis& axis, int64_t most) {
  return (taps - 1) * axis.dilation + inputs.between(1, most);
}

Trial conv_trial(Inputs& inputs, int rank, bool transposed, DType format) {
  const bool is_depthwise = inputs.one_in(5), is_long = inputs.one_in(5);
  const ConvWeightsOptions options{is_depthwise       ? inputs.between(2, 40)
                                   : inputs.one_in(4) ? inputs.between(2, 3)
                                                      : 1,
                                   transposed, format};
  const int64_t in = is_depthwise ? 1 : inputs.k(inputs.between(1, is_long ? 4 : 70)),
                out_channels = is_depthwise ? 1 : inputs.n(inputs.between(1, is_long ? 20 : 100));
  const int64_t height = rank == 4 ? inputs.unless_timed(inputs.between(1, 3), 3) : 1,
                width = inputs.unless_timed(inputs.between(1, 5), 3);
  std::array<WindowAxis, 2> axes{rank == 4 ? draw_axis(inputs, 3) : WindowAxis{},
                                 draw_axis(inputs, transposed ? (width - 1) / 2 : 3)};
  if (transposed && inputs.one_in(2)) axes[1].pad_after -= inputs.between(0, axes[1].stride - 1);
  const int64_t batch = inputs.unless_timed(inputs.between(1, 2), 1),
                rows = draw_length(inputs, height, axes[0], is_long ? 40 : 3);
  const int64_t columns = width - 1 +
                          inputs.m(draw_length(inputs, width, axes[1],
                                               !is_long    ? 8
                                               : rank == 4 ? 40
                                                           : 1200));

  const View x = inputs.gaussian(rank == 4 ? Dims{batch, in * options.groups, rows, columns}
                                           : Dims{batch, in * options.groups, columns});
  const View weight = inputs.gaussian(transposed  ? Dims{in * options.groups, out_channels, width}
                                      : rank == 4 ? Dims{out_channels * options.groups, in, height, width}
                                                  : Dims{out_channels * options.groups, in, width});
  const View bias = inputs.one_in(3) ? View{} : inputs.gaussian({out_channels * options.groups});
  const ConvWeights packed(weight, options, inputs.bytes(ConvWeights::storage_bytes(weight.shape, options)));
  const std::span<const WindowAxis> used = std::span(axes).last(rank - 2);
  const View out = inputs.output(conv_shape(x.shape, packed, used), x.dtype);
  const Workspace workspace = inputs.bytes(conv_workspace_bytes(x.shape, packed, used, inputs.threads()));
  const auto run = [=](Executor& executor) {
    if (rank == 4) return conv2d(x, packed, bias, axes, out, workspace, executor);
    (transposed ? conv_transpose1d : conv1d)(x, packed, bias, axes[1], out, workspace, executor);
  };
  return trial_into(
      out, run,
      [=] {
        return reference::conv(tensor_of(x), reference::as_packed(tensor_of(weight), options),
                               numbers_of(bias), options, axes, as_images(out).shape);
      },
      2.0 * static_cast<double>(out.shape.product() * in * height * width));
}

Trial pool_trial(Inputs& inputs, bool averages) {
  const Dims size{inputs.unless_timed(inputs.between(1, 4), 3), inputs.unless_timed(inputs.between(1, 4), 3)};
  const PoolOptions options{size,
                            {draw_axis(inputs, size[0] / 2), draw_axis(inputs, size[1] / 2)},
                            inputs.one_in(2),
                            !inputs.one_in(2)};
  const int64_t most = inputs.one_in(4) ? 40 : 6;
  const View x =
      inputs.gaussian({inputs.unless_timed(inputs.between(1, 2), 1), inputs.k(inputs.between(1, 40)),
                       size[0] + inputs.m(draw_length(inputs, size[0], options.axes[0], most)),
                       size[1] + inputs.m(draw_length(inputs, size[1], options.axes[1], most))});
  const View out = inputs.output(pool_shape(x.shape, options), x.dtype);
  const Workspace workspace = inputs.bytes(pool_workspace_bytes(x.shape, options, inputs.threads()));
  return trial_into(
      out,
      [=](Executor& executor) { (averages ? avg_pool : max_pool)(x, options, out, workspace, executor); },
      [=] { return reference::pool(averages, tensor_of(x), options, out.shape); });
}

Trial causal_trial(Inputs& inputs) {
  const int64_t tokens = inputs.m(inputs.one_in(3) ? 1 : inputs.between(2, 60)),
                channels = inputs.k(inputs.between(1, 600));
  const int64_t width = inputs.unless_timed(inputs.between(1, 6), 4);
  const bool silu = !inputs.one_in(2);
  const View all = inputs.gaussian({width - 1 + tokens, channels}),
             weight = inputs.gaussian({channels, width});
  const View bias = inputs.one_in(2) ? View{} : inputs.gaussian({channels});
  const View state = inputs.output({width - 1, channels}, all.dtype),
             out = inputs.output({tokens, channels}, all.dtype);
  const auto run = [=](Executor& executor) {
    copy(slice(all, 0, 0, width - 1), state, executor);
    causal_conv1d(slice(all, 0, width - 1, tokens), weight, bias, state, silu, out, executor);
  };
  return trial_into(out, run, [=] {
    return reference::causal_conv1d(numbers_of(all), numbers_of(weight), numbers_of(bias), width, silu);
  });
}

}  // namespace

void list_conv_kernels(KernelList& kernels) {
  for (const DType format : {DType::f32, DType::bf16, DType::i8}) {
    kernels.push_back({text_of("conv1d/", name(format)), 1e-5,
                       [=](Inputs& inputs) { return conv_trial(inputs, 3, false, format); }});
    kernels.push_back({text_of("conv_transpose1d/", name(format)), 1e-5,
                       [=](Inputs& inputs) { return conv_trial(inputs, 3, true, format); }});
    kernels.push_back({text_of("conv2d/", name(format)), 1e-5,
                       [=](Inputs& inputs) { return conv_trial(inputs, 4, false, format); }});
  }
  kernels.push_back({"causal_conv1d", 1e-6, causal_trial});
  kernels.push_back({"max_pool", 0, [](Inputs& inputs) { return pool_trial(inputs, false); }});
  kernels.push_back({"avg_pool", 1e-6, [](Inputs& inputs) { return pool_trial(inputs, true); }});
}

}  // namespace kernlet
