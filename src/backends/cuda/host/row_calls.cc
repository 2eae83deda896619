// The norms and elementwise functions of calls.h.

#include "backends/cuda/host/round_trip.h"
#include "kernels/norm/arguments.h"

namespace kernlet::cuda {
namespace {

// Calls run(trip, values), which leaves the result in their place.
template <class Run>
void in_place(const char* operation, const ConstView& x, const View& out, const Run& run) {
  require_valid(operation, "x", x);
  require_output(operation, out, x.shape);
  const RoundTrip trip;
  const Buffer values = trip.in(x);
  run(trip, values);
  trip.out(values, out);
}

void map(const char* operation, Pointwise function, const ConstView& x, const View& out) {
  in_place(operation, x, out,
           [&](const RoundTrip& trip, const Buffer& values) { trip->map(values, function, {}, {}, values); });
}

void check_row_norm(const char* operation, const ConstView& x, const ConstView& weight, const ConstView& bias,
                    double eps, const View& out) {
  check_norm(operation, x, {}, {}, {eps}, out);
  require_optional(operation, "weight", weight, {x.shape.last()});
  require_optional(operation, "bias", bias, {x.shape.last()});
}

// From [batch, channels] or [channels], to broadcast over x.
ConstView per_channel(const char* argument, const ConstView& view, const ConstView& x) {
  require_shape("film", argument, view, view.rank() == 2 ? Dims{x.shape[0], x.shape[1]} : Dims{x.shape[1]});
  return with_trailing_axes(view, x.rank() - 2);
}

}  // namespace

void rms_norm(const ConstView& x, const ConstView& weight, double eps, const View& out) {
  check_row_norm("rms_norm", x, weight, {}, eps, out);
  in_place("rms_norm", x, out, [&](const RoundTrip& trip, const Buffer& values) {
    trip->rms_norm(values, {trip.in(weight), static_cast<float>(eps)}, values);
  });
}

void layer_norm(const ConstView& x, const ConstView& weight, const ConstView& bias, double eps,
                const View& out) {
  check_row_norm("layer_norm", x, weight, bias, eps, out);
  in_place("layer_norm", x, out, [&](const RoundTrip& trip, const Buffer& values) {
    trip->normalize("layer_norm", values, {{trip.in(weight), trip.in(bias), 1}, 1, static_cast<float>(eps)},
                    values);
  });
}

void group_norm(const ConstView& x, int64_t groups, const ConstView& weight, const ConstView& bias,
                double eps, const View& out) {
  check_channel_norm("group_norm", x, {}, eps, out);
  require_optional("group_norm", "weight", weight, {x.shape[1]});
  require_optional("group_norm", "bias", bias, {x.shape[1]});
  require(groups >= 1 && x.shape[1] % groups == 0, "group_norm: ", groups,
          " groups; expected a number that divides the ", x.shape[1], " channels");
  in_place("group_norm", channels_last(x), channels_last(out),
           [&](const RoundTrip& trip, const Buffer& values) {
             trip->normalize("group_norm", values,
                             {{trip.in(weight), trip.in(bias), groups},
                              values.rows / larger(x.shape[0], 1),
                              static_cast<float>(eps)},
                             values);
           });
}

void softmax(const ConstView& x, int axis, const View& out) {
  require_valid("softmax", "x", x);
  require_output("softmax", out, x.shape);
  axis = checked_axis("softmax", axis, x.shape);
  in_place("softmax", moved(x, axis, x.rank() - 1), moved(out, axis, x.rank() - 1),
           [](const RoundTrip& trip, const Buffer& values) { trip->softmax(values, values); });
}

void silu(const ConstView& x, const View& out) { map("silu", Pointwise::silu, x, out); }
void mish(const ConstView& x, const View& out) { map("mish", Pointwise::mish, x, out); }
void gelu(const ConstView& x, const View& out) { map("gelu", Pointwise::gelu, x, out); }
void gelu_tanh(const ConstView& x, const View& out) { map("gelu_tanh", Pointwise::gelu_tanh, x, out); }
void softplus(const ConstView& x, const View& out) { map("softplus", Pointwise::softplus, x, out); }
void round_to_bf16(const ConstView& x, const View& out) {
  map("round_to_bf16", Pointwise::round_to_bf16, x, out);
}

void gated_activation(const ConstView& gate, const ConstView& up, Activation activation, const View& out) {
  require_valid("gated_activation", "gate", gate);
  require_shape("gated_activation", "up", up, gate.shape);
  const Pointwise function = activation == Activation::silu   ? Pointwise::silu
                             : activation == Activation::gelu ? Pointwise::gelu
                                                              : Pointwise::gelu_tanh;
  in_place("gated_activation", gate, out, [&](const RoundTrip& trip, const Buffer& values) {
    trip->map(values, function, trip.in(up), {}, values);
  });
}

void film(const ConstView& x, const ConstView& scale, const ConstView& shift, const View& out) {
  require(x.rank() >= 2, "film: x has shape ", x.shape, "; expected [batch, channels, ...]");
  const ConstView factors = per_channel("scale", scale, x), terms = per_channel("shift", shift, x);
  in_place("film", x, out, [&](const RoundTrip& trip, const Buffer& values) {
    trip->map(values, Pointwise::same, trip.in(factors, x.shape), trip.in(terms, x.shape), values);
  });
}

}  // namespace kernlet::cuda
