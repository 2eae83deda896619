#include <cmath>

#include "backends/cuda/host/round_trip.h"
#include "backends/cuda/host/trials.h"
#include "kernels/attention/reference.h"
#include "kernels/attention/trials.h"
#include "kernels/conv/reference.h"
#include "kernels/elementwise/reference.h"
#include "kernels/matmul/reference.h"
#include "kernels/norm/reference.h"
#include "kernels/reduce/reference.h"
#include "kernels/rope/reference.h"
#include "kernlet/copy.h"

namespace kernlet::cuda {
namespace {

using reference::tensor_of;

View sometimes(Inputs& inputs, const Dims& shape) {
  return inputs.one_in(3) ? View{} : inputs.gaussian(shape);
}

// Most are whole words, which have a loop of their own.
int64_t draw_channels(Inputs& inputs, int64_t most) {
  return !inputs.one_in(3) ? 8 * inputs.between(1, ceil_div(most, 8)) : inputs.between(1, most);
}

Trial linear_trial(Inputs& inputs, DType format) {
  const int64_t rows = inputs.one_in(3) ? 1 : inputs.between(2, inputs.one_in(2) ? 6 : 40),
                in = draw_channels(inputs, rows == 1 && inputs.one_in(2) ? 2500 : 600),
                outputs = inputs.between(1, 70);
  const View x = inputs.gaussian({rows, in}), weight = inputs.values({outputs, in}, format),
             bias = sometimes(inputs, {outputs}), out = inputs.output({rows, outputs});
  return trial_into(
      out, [=](Executor&) { linear(x, weight, bias, out); },
      [=] {
        return reference::gemm(numbers_of(x), numbers_of(moved(weight, 0, 1)), numbers_of(bias, out.shape),
                               rows, outputs, 1, 1);
      });
}

Trial conv_trial(Inputs& inputs, int rank, bool transposed, DType format) {
  const bool is_long = inputs.one_in(3);
  const int64_t in = draw_channels(inputs, is_long ? 8 : 250), outputs = inputs.between(1, is_long ? 20 : 40),
                height = rank == 4 ? inputs.between(1, 3) : 1, width = inputs.between(1, 5),
                batch = inputs.between(1, 2);
  const Window window{inputs.between(1, 3), inputs.between(0, transposed ? (width - 1) / 2 : 2)};
  const int64_t most = rank == 4 ? (is_long ? 60 : 4) : (!is_long ? 12 : inputs.one_in(2) ? 90 : 900);
  const int64_t rows = height + inputs.between(0, most), columns = width + inputs.between(0, most);
  const View x = inputs.gaussian(rank == 4 ? Dims{batch, in, rows, columns} : Dims{batch, in, columns});
  const View weight = inputs.values(transposed  ? Dims{in, outputs, width}
                                    : rank == 4 ? Dims{outputs, in, height, width}
                                                : Dims{outputs, in, width},
                                    format);
  const View bias = sometimes(inputs, {outputs}),
             out = inputs.output(conv_shape(x, weight, window, rank, transposed));
  const WindowAxis axis{window.stride, 1, window.padding, window.padding};
  return trial_into(
      out,
      [=](Executor&) {
        (rank == 4 ? conv2d : transposed ? conv_transpose1d : conv1d)(x, weight, bias, window, out);
      },
      [=] {
        return reference::conv(tensor_of(x), tensor_of(weight), numbers_of(bias), {1, transposed},
                               {rank == 4 ? axis : WindowAxis{}, axis}, as_images(out).shape);
      });
}

Trial pool_trial(Inputs& inputs) {
  const int64_t size = inputs.between(1, 4);
  const Window window{inputs.between(1, 3), inputs.between(0, size / 2)};
  const View x = inputs.gaussian({inputs.between(1, 2), inputs.between(1, 40), size + inputs.between(0, 12),
                                  size + inputs.between(0, 12)});
  const View out = inputs.output(pool_shape(x, size, window));
  const WindowAxis axis{window.stride, 1, window.padding, window.padding};
  return trial_into(
      out, [=](Executor&) { max_pool2d(x, size, window, out); },
      [=] {
        return reference::pool(false, tensor_of(x), {{size, size}, {axis, axis}}, out.shape);
      });
}

Trial causal_trial(Inputs& inputs) {
  const int64_t tokens = inputs.one_in(3) ? 1 : inputs.between(2, inputs.one_in(2) ? 8 : 600),
                channels = inputs.between(1, 70), width = inputs.between(1, kMaxCausalWidth);
  const bool has_silu = inputs.one_in(2);
  const View all = inputs.gaussian({width - 1 + tokens, channels}),
             weight = inputs.gaussian({channels, width}), bias = sometimes(inputs, {channels});
  const View state = inputs.output({width - 1, channels}, all.dtype), out = inputs.output({tokens, channels});
  return {[=](Executor&) {
            copy(slice(all, 0, 0, width - 1), state);
            cuda::causal_conv1d(slice(all, 0, width - 1, tokens), weight, bias, state, has_silu, out);
          },
          [=] { return joined(numbers_of(out), numbers_of(state)); },
          [=] {
            return joined(reference::causal_conv1d(numbers_of(all), numbers_of(weight), numbers_of(bias),
                                                   width, has_silu),
                          numbers_of(slice(all, 0, tokens, width - 1)));
          }};
}

// 0 for rms_norm, 1 for layer_norm, and more for group_norm with up to so many groups.
Trial norm_trial(Inputs& inputs, int64_t most_groups) {
  const int64_t groups = inputs.between(1, larger(most_groups, 1)),
                places = inputs.between(1, inputs.one_in(3) ? 300 : 20),
                channels = groups * inputs.between(2, most_groups > 1    ? 70
                                                      : inputs.one_in(3) ? 6000
                                                                         : 300);
  const View x = inputs.gaussian(
      most_groups > 1 ? Dims{inputs.between(1, 2), channels, places} : Dims{inputs.between(1, 12), channels},
      2, 1);
  const View weight = sometimes(inputs, {channels}), bias = sometimes(inputs, {channels}),
             out = inputs.output(x.shape);
  constexpr double kEps = 1e-3;
  return trial_into(
      out,
      [=](Executor&) {
        if (most_groups == 0) return rms_norm(x, weight, kEps, out);
        most_groups == 1 ? layer_norm(x, weight, bias, kEps, out)
                         : group_norm(x, groups, weight, bias, kEps, out);
      },
      [=] {
        return most_groups == 0
                   ? reference::rms_norm(numbers_of(x), channels, numbers_of(weight, x.shape), kEps)
                   : expected_group_norm(x, groups, weight, bias, kEps);
      });
}

Trial softmax_trial(Inputs& inputs) {
  const View x = inputs.gaussian({inputs.between(1, 4), inputs.between(1, 700), inputs.between(1, 3)}, 3);
  const View out = inputs.output(x.shape);
  return trial_into(
      out, [=](Executor&) { softmax(x, 1, out); },
      [=] { return reference::softmax(numbers_of(x), x.shape[1], x.shape[2]); });
}

// call(x, y, z, out) is to give expected(x, y, z), where y has the shape of x or one value for each channel.
template <class Call, class Expected>
KernelEntry elementwise(const char* name, double tolerance, bool is_by_channel, Call call,
                        Expected expected) {
  return {name, tolerance, [=](Inputs& inputs) {
            const Dims shape{inputs.between(1, 3), inputs.between(1, 9), inputs.between(1, 90)};
            const View x = inputs.gaussian(shape, 3),
                       y = inputs.gaussian(is_by_channel ? Dims{shape[0], shape[1]} : shape),
                       z = inputs.gaussian({shape[1]}), out = inputs.output(shape);
            return trial_into(
                out, [=](Executor&) { call(x, y, z, out); },
                [=] {
                  Numbers results = numbers_of(x);
                  const Numbers ys = numbers_of(with_trailing_axes(y, is_by_channel), shape),
                                zs = numbers_of(with_trailing_axes(z, 1), shape);
                  for (size_t i = 0; i < results.size(); ++i) results[i] = expected(results[i], ys[i], zs[i]);
                  return results;
                });
          }};
}

KernelEntry unary(const char* name, void (*call)(const ConstView&, const View&), Function function) {
  return elementwise(
      name, 1e-6, false, [=](auto& x, auto&, auto&, auto& out) { call(x, out); },
      [=](double x, double, double) { return reference::elementwise(function, x); });
}

Trial rope_trial(Inputs& inputs) {
  const RopePairing pairing = inputs.one_in(2) ? RopePairing::halves : RopePairing::interleaved;
  const int64_t dim = 2 * inputs.between(1, 80), position = inputs.between(0, 1'000'000);
  const View x = inputs.gaussian({inputs.between(1, 20), inputs.between(1, 5), dim}),
             out = inputs.output(x.shape);
  const Numbers frequencies = reference::rope_frequencies(dim, 1e4, {});
  return trial_into(
      out, [=](Executor&) { cuda::rope(x, frequencies, position, pairing, out); },
      [=] { return reference::rope(numbers_of(x), x.shape[1], position, frequencies, pairing); });
}

Trial attention_trial(Inputs& inputs) {
  const AttentionCall call = draw_attention(inputs);
  return trial_into(
      call.out, [=](Executor&) { cuda::attention(call.q, call.k, call.v, call.options, call.out); },
      [=] { return reference::attention(call.q, call.k, call.v, call.options); });
}

Trial cached_trial(Inputs& inputs) {
  const int64_t tokens = inputs.one_in(2) ? 1 : inputs.between(2, 12),
                length = tokens + inputs.between(0, 400),
                window = inputs.one_in(3) ? inputs.between(1, 200) : length;
  const KvShape shape{inputs.between(1, 3), inputs.between(1, 140), length};
  const int64_t heads = shape.heads * inputs.between(1, 3);
  const View queries = inputs.gaussian({tokens, heads, shape.head_dim}, 2),
             keys = inputs.gaussian({length, shape.heads, shape.head_dim}),
             values = inputs.gaussian(keys.shape), out = inputs.output(queries.shape);
  return trial_into(
      out,
      [=](Executor&) {
        cuda::cached_attention(queries, keys, values, {{}, window}, out);
      },
      [=] {
        return reference::cached_attention(numbers_of(queries), numbers_of(keys), numbers_of(values), shape,
                                           heads, 1 / std::sqrt(shape.head_dim), window);
      });
}

}  // namespace

Numbers expected_group_norm(const View& x, int64_t groups, const View& weight, const View& bias, double eps) {
  const auto everywhere = [&](const View& view) {
    return numbers_of(with_trailing_axes(view, x.rank() - 2), x.shape);
  };
  return reference::layer_norm(numbers_of(x), x.shape.product() / x.shape[0] / groups, everywhere(weight),
                               everywhere(bias), eps);
}

void list_calls(KernelList& kernels) {
  for (const DType format : {DType::f32, DType::bf16}) {
    const auto list = [&](const char* kernel, auto draw) {
      kernels.push_back({text_of(kernel, '/', name(format)), 1e-5, draw});
    };
    list("linear", [=](Inputs& inputs) { return linear_trial(inputs, format); });
    list("conv1d", [=](Inputs& inputs) { return conv_trial(inputs, 3, false, format); });
    list("conv_transpose1d", [=](Inputs& inputs) { return conv_trial(inputs, 3, true, format); });
    list("conv2d", [=](Inputs& inputs) { return conv_trial(inputs, 4, false, format); });
  }
  kernels.insert(
      kernels.end(),
      {{"max_pool", 0, pool_trial},
       {"causal_conv1d", 1e-6, causal_trial},
       {"rms_norm", 1e-6, [](Inputs& inputs) { return norm_trial(inputs, 0); }},
       {"layer_norm", 1e-6, [](Inputs& inputs) { return norm_trial(inputs, 1); }},
       {"group_norm", 1e-6, [](Inputs& inputs) { return norm_trial(inputs, 4); }},
       {"softmax", 1e-6, softmax_trial},
       unary("silu", silu, Function::silu),
       unary("mish", mish, Function::mish),
       unary("gelu", gelu, Function::gelu),
       unary("gelu_tanh", gelu_tanh, Function::gelu_tanh),
       unary("softplus", softplus, Function::softplus),
       elementwise(
           "round_to_bf16", 0, false, [](auto& x, auto&, auto&, auto& out) { round_to_bf16(x, out); },
           [](double x, double, double) { return to_float(to_bfloat16(static_cast<float>(x))); }),
       elementwise(
           "gated_activation", 1e-6, false,
           [](auto& x, auto& y, auto&, auto& out) { cuda::gated_activation(x, y, Activation::silu, out); },
           [](double x, double y, double) { return reference::elementwise(Function::silu, x) * y; }),
       elementwise(
           "film", 1e-6, true, [](auto& x, auto& y, auto& z, auto& out) { cuda::film(x, y, z, out); },
           [](double x, double y, double z) { return x * y + z; }),
       {"rope", 1e-6, rope_trial},
       {"attention", 1e-5, attention_trial},
       {"cached_attention", 1e-5, cached_trial}});
}

const KernelList& registered_kernels() {
  static const KernelList kernels = [] {
    KernelList list;
    list_calls(list);
    list_fusions(list);
    return list;
  }();
  return kernels;
}

}  // namespace kernlet::cuda
