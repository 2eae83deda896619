// backends/cuda/host/calls.h, and what `kernlet bench` asks of the device.

#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "backends/cuda/host/census.h"
#include "backends/cuda/host/round_trip.h"
#include "bindings/arrays.h"
#include "bindings/call.h"
#include "kernels/conv/arguments.h"

namespace kernlet::python {
namespace {

using nb::handle;

// For a kernel whose result has the shape of x: kernel(x, result).
template <class Kernel>
nb::object like_x(Call& call, handle x, handle out, const Kernel& kernel) {
  const ConstView input = call.input("x", x);
  const View result = call.result(out, input.shape, input.dtype);
  return call.run([&] { kernel(input, result); });
}

void define_unary(nb::module_& module, const char* name, void (*kernel)(const ConstView&, const View&)) {
  const auto run = [=](handle x, handle out) {
    Call call(name);
    return like_x(call, x, out, kernel);
  };
  define(module, name, run, std::make_index_sequence<2>());
}

nb::object run_linear(handle x, handle weight, handle bias, handle out) {
  Call call("linear");
  const ConstView input = call.input("x", x), matrix = call.input("weight", weight),
                  shift = call.optional_input("bias", bias);
  Dims shape = input.shape;
  if (shape.rank() > 0) shape[shape.rank() - 1] = matrix.shape[0];
  const View result = call.result(out, shape, input.dtype);
  return call.run([&] { cuda::linear(input, matrix, shift, result); });
}

template <int kRank, bool kTransposed>
nb::object run_conv(handle x, handle weight, handle bias, handle stride, handle padding, handle out) {
  Call call(conv_name(kRank == 4, kTransposed));
  const ConstView input = call.input("x", x), taps = call.input("weight", weight),
                  shift = call.optional_input("bias", bias);
  const cuda::Window window{call.whole("stride", stride), call.whole("padding", padding)};
  const View result =
      call.result(out, cuda::conv_shape(input, taps, window, kRank, kTransposed), input.dtype);
  return call.run([&] {
    (kRank == 4    ? cuda::conv2d
     : kTransposed ? cuda::conv_transpose1d
                   : cuda::conv1d)(input, taps, shift, window, result);
  });
}

nb::object run_pool(handle x, handle size, handle stride, handle padding, handle out) {
  Call call("max_pool2d");
  const ConstView input = call.input("x", x);
  const int64_t side = call.whole("kernel_size", size);
  const cuda::Window window{stride.is_none() ? side : call.whole("stride", stride),
                            call.whole("padding", padding)};
  const View result = call.result(out, cuda::pool_shape(input, side, window), input.dtype);
  return call.run([&] { cuda::max_pool2d(input, side, window, result); });
}

nb::object run_causal(handle x, handle weight, handle bias, handle state, bool silu, handle out) {
  Call call("causal_conv1d");
  const ConstView taps = call.input("weight", weight), shift = call.optional_input("bias", bias);
  const View recent = call.optional_output("state", state);
  return like_x(call, x, out, [&](auto& input, auto& result) {
    cuda::causal_conv1d(input, taps, shift, recent, silu, result);
  });
}

nb::object run_scan(handle u, handle delta, handle a, handle b, handle c, handle d, handle state,
                    handle out) {
  Call call("selective_scan");
  const ConstView views[] = {call.input("u", u), call.input("delta", delta), call.input("a", a),
                             call.input("b", b), call.input("c", c),         call.optional_input("d", d)};
  const View carried = call.output("state", state), result = call.result(out, views[0].shape, views[0].dtype);
  return call.run([&] {
    cuda::selective_scan(views[0], views[1], views[2], views[3], views[4], views[5], carried, result);
  });
}

nb::object run_rms_norm(handle x, handle weight, handle eps, handle out) {
  Call call("rms_norm");
  const ConstView gain = call.optional_input("weight", weight);
  return like_x(call, x, out, [&, least = call.real("eps", eps)](auto& input, auto& result) {
    cuda::rms_norm(input, gain, least, result);
  });
}

nb::object run_layer_norm(handle x, handle weight, handle bias, handle eps, handle out) {
  Call call("layer_norm");
  const ConstView gain = call.optional_input("weight", weight), shift = call.optional_input("bias", bias);
  return like_x(call, x, out, [&, least = call.real("eps", eps)](auto& input, auto& result) {
    cuda::layer_norm(input, gain, shift, least, result);
  });
}

nb::object run_group_norm(handle x, handle groups, handle weight, handle bias, handle eps, handle out) {
  Call call("group_norm");
  const ConstView gain = call.optional_input("weight", weight), shift = call.optional_input("bias", bias);
  const int64_t count = call.whole("groups", groups);
  return like_x(call, x, out, [&, least = call.real("eps", eps)](auto& input, auto& result) {
    cuda::group_norm(input, count, gain, shift, least, result);
  });
}

nb::object run_softmax(handle x, handle axis, handle out) {
  Call call("softmax");
  return like_x(call, x, out, [along = call.axis(axis)](auto& input, auto& result) {
    cuda::softmax(input, along, result);
  });
}

nb::object run_gated(Activation activation, handle gate, handle up, handle out) {
  Call call("gated_activation");
  const ConstView factors = call.input("up", up);
  return like_x(call, gate, out, [&](auto& input, auto& result) {
    cuda::gated_activation(input, factors, activation, result);
  });
}

nb::object run_film(handle x, handle scale, handle shift, handle out) {
  Call call("film");
  const ConstView factor = call.input("scale", scale), term = call.input("shift", shift);
  return like_x(call, x, out, [&](auto& input, auto& result) { cuda::film(input, factor, term, result); });
}

nb::object run_cached(handle q, handle keys, handle values, handle scale, handle window, handle out) {
  Call call("cached_attention");
  const ConstView cached_keys = call.input("keys", keys), cached_values = call.input("values", values);
  CachedAttentionOptions options;
  if (!scale.is_none()) options.scale = static_cast<float>(call.real("scale", scale));
  if (!window.is_none()) options.window = call.whole("window", window);
  return like_x(call, q, out, [&](auto& input, auto& result) {
    cuda::cached_attention(input, cached_keys, cached_values, options, result);
  });
}

void bind_device(nb::module_& module) {
  module.def("device_info", [] {
    const cuda::DeviceInfo info = cuda::device_info();
    return std::tuple(info.name, info.compute_capability, info.multiprocessors, info.memory_bytes,
                      info.driver_version, info.runtime_version);
  });
  module.def("measure_bandwidth", cuda::measure_bandwidth, ReleaseGil());
  module.def("census", [](const nb::callable& call) {
    nb::list entries;
    for (const cuda::CensusEntry& entry : cuda::take_census([&] { call(); }))
      entries.append(std::tuple(entry.path, entry.launches, entry.seconds, entry.weight_bytes));
    return entries;
  });
}

}  // namespace

void bind_cuda(nb::module_& module) {
  bind_device(module);
  define_unary(module, "silu", cuda::silu);
  define_unary(module, "mish", cuda::mish);
  define_unary(module, "gelu", cuda::gelu);
  define_unary(module, "gelu_tanh", cuda::gelu_tanh);
  define_unary(module, "softplus", cuda::softplus);
  define_unary(module, "round_to_bf16", cuda::round_to_bf16);
  define(module, "linear", run_linear);
  define(module, "conv1d", run_conv<3, false>);
  define(module, "conv_transpose1d", run_conv<3, true>);
  define(module, "conv2d", run_conv<4, false>);
  define(module, "max_pool2d", run_pool);
  define(module, "causal_conv1d", run_causal);
  define(module, "selective_scan", run_scan);
  define(module, "rms_norm", run_rms_norm);
  define(module, "layer_norm", run_layer_norm);
  define(module, "group_norm", run_group_norm);
  define(module, "softmax", run_softmax);
  define(module, "gated_activation", run_gated);
  define(module, "film", run_film);
  define(module, "cached_attention", run_cached);
  module.def(
      "rope",
      [](int64_t position, const Flat<const double>& frequencies, RopePairing pairing, const Input& x,
         const Output& out) { cuda::rope(view(x), span(frequencies), position, pairing, view(out)); },
      ReleaseGil());
}

}  // namespace kernlet::python
