// Attention, convolution, pooling and recurrence.

#include <algorithm>

#include "backends/cuda/host/calls.h"
#include "bindings/arrays.h"
#include "bindings/call.h"
#include "bindings/workspace.h"
#include "core/require.h"
#include "kernels/conv/arguments.h"
#include "kernlet/attention.h"
#include "kernlet/conv.h"
#include "kernlet/device.h"
#include "kernlet/recurrent.h"
#include "kernlet/scan.h"

namespace kernlet::python {
namespace {

template <Device kDevice>
nb::object run_attention(nb::handle q, nb::handle k, nb::handle v, nb::handle mask, bool causal,
                         nb::handle offset, nb::handle scale, nb::handle softcap, nb::handle window,
                         nb::handle lengths, nb::handle out) {
  Call call("attention");
  const ConstView queries = call.input("q", q), keys = call.input("k", k), values = call.input("v", v);
  AttentionOptions options{.mask = call.optional_input("mask", mask),
                           .causal = causal,
                           .softcap = static_cast<float>(call.real("softcap", softcap)),
                           .lengths = call.optional_input("lengths", lengths)};
  if (!offset.is_none()) options.causal_offset = call.whole("causal_offset", offset);
  if (!scale.is_none()) options.scale = static_cast<float>(call.real("scale", scale));
  if (!window.is_none()) options.window = call.whole("window", window);
  Dims shape = queries.shape;
  if (shape.rank() == 4) shape[3] = values.shape.last();
  const View result = call.result(out, shape, queries.dtype);
  return call.run([&] {
    if (kDevice == Device::cuda) return cuda::attention(queries, keys, values, options, result);
    attention(queries, keys, values, options, result,
              workspace(attention_workspace_bytes(keys.shape.last(), values.shape.last(), threads())));
  });
}

// The `index`-th of `count` values, which are given one by one or as one for all.
nb::object each(const char* operation, const char* name, nb::handle value, size_t index, size_t count) {
  if (!nb::isinstance<nb::tuple>(value) && !nb::isinstance<nb::list>(value)) return nb::borrow(value);
  require(nb::len(value) == count, operation, ": ", name, " has ", nb::len(value),
          " values; expected one number or ", count);
  return value[index];
}

std::array<WindowAxis, 2> read_windows(const Call& call, size_t count, nb::handle stride, nb::handle padding,
                                       nb::handle dilation) {
  const auto number = [&](const char* name, nb::handle value, size_t index, size_t of) {
    return call.whole(name, each(call.operation(), name, value, index, of), 62);
  };
  std::array<WindowAxis, 2> axes;
  for (size_t axis = 0; axis < count; ++axis) {
    const nb::object sides = each(call.operation(), "padding", padding, axis, count);
    axes.at(axis) = {number("stride", stride, axis, count), number("dilation", dilation, axis, count),
                     number("padding", sides, 0, 2), number("padding", sides, 1, 2)};
  }
  return axes;
}

nb::object run_conv(size_t count, nb::handle x, const ConvWeights& weights, nb::handle bias,
                    nb::handle stride, nb::handle padding, nb::handle dilation, nb::handle output_padding,
                    nb::handle out) {
  const bool transposed = weights.options().transposed;
  Call call(conv_name(count == 2, transposed));
  const ConstView input = call.input("x", x), shift = call.optional_input("bias", bias);
  std::array<WindowAxis, 2> axes = read_windows(call, count, stride, padding, dilation);
  if (transposed) {
    const int64_t extra =
        call.whole("output_padding", each(call.operation(), "output_padding", output_padding, 0, 1), 62);
    require(axes[0].pad_after >= 0 && extra >= 0 &&
                extra < std::max({axes[0].stride, axes[0].dilation, int64_t{1}}),
            call.operation(), ": padding is ", axes[0].pad_after, " and output_padding ", extra,
            "; expected 0 or more, and the second under the stride or the dilation");
    axes[0].pad_after -= extra;
  }
  const std::span used(axes.data(), count);
  const View result = call.result(out, conv_shape(input.shape, weights, used), input.dtype);
  return call.run([&] {
    const Workspace memory = workspace(conv_workspace_bytes(input.shape, weights, used, threads()));
    if (count == 2) return conv2d(input, weights, shift, axes, result, memory);
    (transposed ? conv_transpose1d : conv1d)(input, weights, shift, axes[0], result, memory,
                                             default_executor());
  });
}

nb::object run_pool(bool averages, size_t count, nb::handle x, nb::handle size, nb::handle stride,
                    nb::handle padding, nb::handle dilation, bool ceil_mode, bool count_include_pad,
                    nb::handle out) {
  Call call(averages ? "avg_pool" : "max_pool");
  const ConstView input = call.input("x", x);
  require(count <= 2 && input.rank() == static_cast<int>(count) + 2, call.operation(), ": x has shape ",
          input.shape, "; expected [batch, channels, ", count == 1 ? "length]" : "height, width]");
  int64_t sizes[2];
  for (size_t axis = 0; axis < count; ++axis)
    sizes[axis] = call.whole("kernel_size", each(call.operation(), "kernel_size", size, axis, count));
  const PoolOptions options{Dims(std::span(sizes, count)),
                            read_windows(call, count, stride.is_none() ? size : stride, padding, dilation),
                            ceil_mode, count_include_pad};
  const View result = call.result(out, pool_shape(input.shape, options), input.dtype);
  return call.run([&] {
    (averages ? avg_pool : max_pool)(input, options, result,
                                     workspace(pool_workspace_bytes(input.shape, options, threads())),
                                     default_executor());
  });
}

nb::object run_causal(nb::handle x, nb::handle weight, nb::handle bias, nb::handle state, bool silu,
                      nb::handle out) {
  Call call("causal_conv1d");
  const ConstView input = call.input("x", x), taps = call.input("weight", weight),
                  shift = call.optional_input("bias", bias);
  const View past = call.optional_output("state", state), result = call.result(out, input.shape, input.dtype);
  return call.run([&] { causal_conv1d(input, taps, shift, past, silu, result); });
}

nb::object run_scan(nb::handle u, nb::handle delta, nb::handle a, nb::handle b, nb::handle c, nb::handle d,
                    nb::handle state, nb::handle out) {
  Call call("selective_scan");
  const ConstView input = call.input("u", u), steps = call.input("delta", delta), rates = call.input("a", a),
                  into = call.input("b", b), from = call.input("c", c), skip = call.optional_input("d", d);
  const View carried = call.output("state", state), result = call.result(out, input.shape, input.dtype);
  return call.run([&] { selective_scan(input, steps, rates, into, from, skip, carried, result); });
}

nb::object run_recurrent(nb::handle x, const RecurrentWeights& weights, nb::handle hidden, nb::handle cells,
                         nb::handle out) {
  Call call(cells.is_none() ? "rnn" : "lstm");
  const ConstView input = call.input("x", x);
  const View hidden_state = call.output("the hidden state", hidden),
             cell_state = call.optional_output("the cell state", cells);
  const View result = call.result(out, {input.shape[0], input.shape[1], weights.hidden()}, DType::f32);
  return call.run([&] {
    const Workspace memory = workspace(recurrent_workspace_bytes(weights, input.shape[1]));
    cell_state.absent() ? rnn(input, weights, hidden_state, result, memory)
                        : lstm(input, weights, hidden_state, cell_state, result, memory);
  });
}

}  // namespace

void bind_layers(nb::module_& module) {
  nb::class_<ConvWeights>(module, "ConvWeights")
      .def("__init__",
           [](ConvWeights* self, nb::handle weight, int64_t groups, bool transposed, DType format) {
             Call call("ConvWeights");
             const ConstView view = call.input("weight", weight);
             call.run([&] { new (self) ConvWeights(view, {groups, transposed, format}); });
           });
  nb::enum_<Cell>(module, "Cell")
      .value("tanh", Cell::tanh)
      .value("relu", Cell::relu)
      .value("lstm", Cell::lstm);
  nb::class_<RecurrentWeights>(module, "RecurrentWeights")
      .def(
          "__init__",
          [](RecurrentWeights* self, Cell cell, nb::handle of_input, nb::handle of_hidden, nb::handle bias) {
            Call call("RecurrentWeights");
            const ConstView first = call.input("input_weight", of_input),
                            second = call.input("hidden_weight", of_hidden),
                            shift = call.optional_input("bias", bias);
            call.run([&] { new (self) RecurrentWeights(cell, first, second, shift); });
          },
          nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg().none())
      .def_prop_ro("inputs", &RecurrentWeights::inputs)
      .def_prop_ro("hidden", &RecurrentWeights::hidden);
  define(module, "attention", run_attention<Device::cpu>);
  nb::module_ on_cuda = module.def_submodule("cuda");
  define(on_cuda, "attention", run_attention<Device::cuda>);
  define(module, "conv", run_conv);
  define(module, "pool", run_pool);
  define(module, "causal_conv1d", run_causal);
  define(module, "selective_scan", run_scan);
  define(module, "recur", run_recurrent);
}

}  // namespace kernlet::python
