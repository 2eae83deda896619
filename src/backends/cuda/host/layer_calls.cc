// The products, windows and recurrences of calls.h.

#include "backends/cuda/host/round_trip.h"
#include "kernels/conv/windows.h"
#include "kernels/scan/gated.h"

namespace kernlet::cuda {
namespace {

void require_images(const char* operation, const ConstView& x, int rank) {
  require_valid(operation, "x", x);
  require(x.rank() == rank, operation, ": x has shape ", x.shape, "; expected [batch, channels, ",
          rank == 4 ? "height, width]" : "length]");
}

int64_t checked_length(const char* operation, int64_t inputs, int64_t taps, const ConvSteps& steps) {
  const WindowAxis axis{steps.stride, 1, steps.padding, steps.padding};
  if (!steps.transposed) return sweep_of(operation, inputs, taps, axis).outputs;
  require_window(operation, taps, axis, true);
  require(inputs > 0 && inputs <= int64_t{1} << 30 && output_length(inputs, taps, steps) > 0, operation,
          ": an input of ", inputs, " with a padding of ", steps.padding,
          "; expected one that leaves an output");
  return output_length(inputs, taps, steps);
}

// Calls run(input, its extent, result) for each of the batch.
template <class Run>
void for_each_image(const RoundTrip& trip, const ConstView& x, const View& out, const Run& run) {
  const Buffer inputs = trip.in(channels_last(x)), results = trip.room_for(channels_last(out).shape);
  const int64_t batch = x.shape[0];
  for (int64_t index = 0; index < batch; ++index) {
    const auto own = [&](const Buffer& all) {
      return all.some_rows(index * all.rows / batch, all.rows / batch);
    };
    run(own(inputs), Extent{x.rank() == 4 ? x.shape[2] : 1, x.shape.last()}, own(results));
  }
  trip.out(results, channels_last(out));
}

void convolve(const ConstView& x, const ConstView& weight, const ConstView& bias, const Window& window,
              int rank, bool transposed, const View& out) {
  require_output(conv_name(rank == 4, transposed), out, conv_shape(x, weight, window, rank, transposed));
  require_optional(conv_name(rank == 4, transposed), "bias", bias, {out.shape[1]});
  const RoundTrip trip;
  const DeviceConv conv = trip->convolution(weight, floats_of(bias, bias.shape),
                                            {window.stride, window.padding, transposed}, weight.dtype);
  for_each_image(trip, x, out, [&](const Buffer& input, Extent extent, const Buffer& result) {
    trip->convolve(input, extent, conv, result);
  });
}

}  // namespace

Dims conv_shape(const ConstView& x, const ConstView& weight, const Window& window, int rank,
                bool transposed) {
  const char* operation = conv_name(rank == 4, transposed);
  require_images(operation, x, rank);
  require_valid(operation, "weight", weight);
  require(weight.rank() == rank && weight.shape[transposed ? 0 : 1] == x.shape[1], operation,
          ": weight has shape ", weight.shape, "; expected ", rank, " axes, and the ", x.shape[1],
          " channels of x as its inputs");
  Dims shape = x.shape;
  shape[1] = weight.shape[transposed ? 1 : 0];
  for (int axis = 2; axis < rank; ++axis)
    shape[axis] = checked_length(operation, x.shape[axis], weight.shape[axis],
                                 {window.stride, window.padding, transposed});
  return shape;
}

Dims pool_shape(const ConstView& x, int64_t size, const Window& window) {
  constexpr int64_t kWidest = 1024;
  require_images("max_pool2d", x, 4);
  require(size <= kWidest && window.padding <= size / 2, "max_pool2d: a size of ", size,
          " with a padding of ", window.padding, "; expected at most ", kWidest,
          ", and at least twice the padding");
  const auto length = [&](int axis) {
    return checked_length("max_pool2d", x.shape[axis], size, {window.stride, window.padding});
  };
  return {x.shape[0], x.shape[1], length(2), length(3)};
}

void linear(const ConstView& x, const ConstView& weight, const ConstView& bias, const View& out) {
  require_valid("linear", "x", x);
  require_valid("linear", "weight", weight);
  require(x.rank() >= 1 && weight.rank() == 2 && weight.shape[1] == x.shape.last(), "linear: x has shape ",
          x.shape, " and weight ", weight.shape, "; expected [..., in] and [out, in]");
  require_optional("linear", "bias", bias, {weight.shape[0]});
  Dims shape = x.shape;
  shape[x.rank() - 1] = weight.shape[0];
  require_output("linear", out, shape);
  const RoundTrip trip;
  const Buffer input = trip.in(x), result = trip.room_for(shape);
  trip->linear(input, trip->matrix_of(weight), {.bias = trip.in(bias)}, result);
  trip.out(result, out);
}

void conv1d(const ConstView& x, const ConstView& weight, const ConstView& bias, const Window& window,
            const View& out) {
  convolve(x, weight, bias, window, 3, false, out);
}

void conv_transpose1d(const ConstView& x, const ConstView& weight, const ConstView& bias,
                      const Window& window, const View& out) {
  convolve(x, weight, bias, window, 3, true, out);
}

void conv2d(const ConstView& x, const ConstView& weight, const ConstView& bias, const Window& window,
            const View& out) {
  convolve(x, weight, bias, window, 4, false, out);
}

void max_pool2d(const ConstView& x, int64_t size, const Window& window, const View& out) {
  require_output("max_pool2d", out, pool_shape(x, size, window));
  const RoundTrip trip;
  for_each_image(trip, x, out, [&](const Buffer& input, Extent extent, const Buffer& result) {
    trip->pool(input, extent, size, window, result);
  });
}

void causal_conv1d(const ConstView& x, const ConstView& weight, const ConstView& bias, const View& state,
                   bool silu, const View& out) {
  check_causal_conv1d(x, weight, bias, state, out);
  const int64_t batch = x.rank() == 3 ? x.shape[0] : 1, tokens = x.shape[x.rank() - 2],
                kept = weight.shape[1] - 1;
  const RoundTrip trip;
  const Buffer values = trip.in(x), taps = trip.in(moved(weight, 0, 1)), shift = trip.in(bias),
               recent = state.absent() ? trip.room_for({batch * kept, x.shape.last()}) : trip.in(state);
  for (int64_t index = 0; index < batch && values.columns > 0; ++index) {
    const Buffer own = values.some_rows(index * tokens, tokens);
    trip->causal(own, taps, shift, recent.some_rows(index * kept, kept),
                 silu ? Pointwise::silu : Pointwise::same, own);
  }
  trip.out(values, out);
  trip.out(recent, state);
}

void selective_scan(const ConstView& u, const ConstView& delta, const ConstView& a, const ConstView& b,
                    const ConstView& c, const ConstView& d, const View& state, const View& out) {
  check_selective_scan(u, delta, a, b, c, d, state, out);
  const RoundTrip trip;
  const GatedScan scan{
      trip.in(u), trip.in(delta), trip.in(a), trip.in(b),
      trip.in(c), trip.in(d),     {},         state.absent() ? trip.room_for(a.shape) : trip.in(state)};
  trip->scan(scan, scan.u);
  trip.out(scan.u, out);
  trip.out(scan.state, state);
}

}  // namespace kernlet::cuda
