#include "backends/cuda/host/round_trip.h"
#include "backends/cuda/host/trials.h"
#include "kernels/elementwise/reference.h"
#include "kernels/matmul/reference.h"
#include "kernels/norm/reference.h"
#include "kernels/reduce/reference.h"
#include "kernels/scan/trials.h"

namespace kernlet::cuda {
namespace {

// function(x + before) * scale + after, where each may be absent.
Numbers activated(Numbers x, Function function, const View& before, const View& scale, const View& after,
                  const Dims& shape) {
  const Numbers befores = numbers_of(before, shape), scales = numbers_of(scale, shape),
                afters = numbers_of(after, shape);
  for (size_t i = 0; i < x.size(); ++i) {
    x[i] = reference::elementwise(function, x[i] + (befores.empty() ? 0 : befores[i])) *
               (scales.empty() ? 1 : scales[i]) +
           (afters.empty() ? 0 : afters[i]);
  }
  return x;
}

Numbers times_transposed(const Numbers& x, const View& weight, const Numbers& added) {
  return reference::gemm(x, numbers_of(moved(weight, 0, 1)), added, std::ssize(x) / weight.shape[1],
                         weight.shape[0], 1, 1);
}

Trial group_trial(Inputs& inputs) {
  const int64_t groups = inputs.between(1, 4), channels = groups * inputs.between(2, 70),
                places = inputs.between(1, inputs.one_in(3) ? 300 : 20);
  const Function function = inputs.one_in(2) ? Function::relu : Function::mish;
  const auto operand = [&] {
    return inputs.one_in(3) ? View{} : inputs.gaussian({1, channels, inputs.one_in(2) ? 1 : places});
  };
  const View x = inputs.gaussian({1, channels, places}, 2, 1), weight = inputs.gaussian({channels}),
             bias = inputs.gaussian({channels}), before = operand(), scale = operand(), after = operand(),
             out = inputs.output(x.shape);
  return trial_into(
      out,
      [=](Executor&) {
        const RoundTrip trip;
        const auto in = [&](const View& view) { return trip.in(channels_last(view)); };
        const Buffer values = in(x);
        const Activating steps{function, in(before), in(scale), in(after)};
        trip->group_norm(values, {trip.in(weight), trip.in(bias), groups}, values);
        trip->activate(values, steps, values);
        trip.out(values, channels_last(out));
      },
      [=] {
        return activated(expected_group_norm(x, groups, weight, bias, kTorchNormEps), function, before, scale,
                         after, x.shape);
      });
}

Trial normed_trial(Inputs& inputs) {
  const int64_t rows = inputs.one_in(2) ? 1 : inputs.between(2, 12),
                in = inputs.between(1, 200) * (inputs.one_in(2) ? 8 : 1);
  const View x = inputs.gaussian({rows, in}), gain = inputs.gaussian({in}),
             weight = inputs.values({inputs.between(1, 40), in}, inputs.one_in(2) ? DType::bf16 : DType::f32),
             earlier = inputs.gaussian({rows, weight.shape[0]}, 10), out = inputs.output(earlier.shape);
  return trial_into(
      out,
      [=](Executor&) {
        const RoundTrip trip;
        const Buffer sums = trip.in(earlier);
        trip->linear(trip.in(x), trip->matrix_of(weight), {{trip.in(gain), 0.25F}, {}, true}, sums);
        trip.out(sums, out);
      },
      [=] {
        return times_transposed(reference::rms_norm(numbers_of(x), in, numbers_of(gain, x.shape), 0.25),
                                weight, numbers_of(earlier));
      });
}

Trial perceptron_trial(Inputs& inputs) {
  const View x = inputs.gaussian({inputs.between(1, 40)});
  std::vector<View> weights;
  for (int64_t left = inputs.between(2, 4), in = x.shape[0]; left > 0; --left, in = weights.back().shape[0])
    weights.push_back(inputs.gaussian({inputs.between(8, 300), in}, 0.2F));
  const View bias = inputs.gaussian({weights[0].shape[0]}), out = inputs.output({weights.back().shape[0]});
  return trial_into(
      out,
      [=](Executor&) {
        const RoundTrip trip;
        std::vector<DeviceMatrix> layers(weights.size());
        std::ranges::transform(weights, layers.begin(),
                               [&](const View& weight) { return trip->matrix_of(weight); });
        const Buffer result = trip.room_for(out.shape);
        trip->perceive(trip.in(x), trip->perceptron(layers), trip.in(bias), result);
        trip.out(result, out);
      },
      [=] {
        Numbers values = times_transposed(numbers_of(x), weights[0], numbers_of(bias));
        for (const View& weight : std::span(weights).subspan(1))
          values = times_transposed(activated(values, Function::silu, {}, {}, {}, {}), weight, {});
        return values;
      });
}

Trial embedding_trial(Inputs& inputs) {
  const View table = inputs.gaussian({inputs.between(1, 50), inputs.between(1, 100)});
  std::vector<int32_t> ids(inputs.between(1, 9));
  for (int32_t& id : ids) id = static_cast<int32_t>(inputs.between(0, table.shape[0] - 1));
  const View out = inputs.output({std::ssize(ids), table.shape[1]});
  return trial_into(
      out,
      [=](Executor&) {
        const RoundTrip trip;
        const Buffer result = trip.room_for(out.shape);
        trip->embed(trip->matrix(Weights(table)), ids, result);
        trip.out(result, out);
      },
      [=] {
        Numbers rows;
        for (const int32_t id : ids) rows = joined(rows, numbers_of(slice(table, 0, id, 1)));
        return rows;
      });
}

Trial combine_trial(Inputs& inputs) {
  const View x = inputs.gaussian({inputs.between(1, 20), inputs.between(1, 40)}),
             y = inputs.gaussian(x.shape), out = inputs.output(x.shape);
  const float limit = inputs.one_in(2) ? 1.5F : kNoLimit;
  return trial_into(
      out,
      [=](Executor&) {
        const RoundTrip trip;
        const Buffer values = trip.in(x);
        trip->combine({{0.75F, values}, {-1.25F, trip.in(y)}}, limit, values);
        trip.out(values, out);
      },
      [=] {
        Numbers sums = numbers_of(x);
        const Numbers ys = numbers_of(y);
        for (size_t i = 0; i < sums.size(); ++i)
          sums[i] = std::clamp<double>(0.75 * sums[i] - 1.25 * ys[i], -limit, limit);
        return sums;
      });
}

Trial keypoint_trial(Inputs& inputs) {
  const int64_t pixels = inputs.between(1, 600), channels = inputs.between(1, 9);
  const View x = inputs.gaussian({pixels, channels}, 3), grid = inputs.gaussian({pixels, 2}, 1, 1),
             out = inputs.output({2 * channels});
  return trial_into(
      out,
      [=](Executor&) {
        const RoundTrip trip;
        const Buffer result = trip.room_for(out.shape);
        trip->spatial_softmax(trip.in(x), trip.in(grid), result);
        trip.out(result, out);
      },
      [=] {
        return reference::gemm(reference::softmax(numbers_of(moved(x, 0, 1)), pixels, 1), numbers_of(grid),
                               {}, channels, 2, 1, 0);
      });
}

void run_scan(const ScanOperands& given, Executor&) {
  const auto& [u, delta, a, b, c, d, gate, state, out] = given;
  if (gate.absent()) return cuda::selective_scan(u, delta, a, b, c, d, state, out);
  const RoundTrip trip;
  const GatedScan scan{trip.in(u), trip.in(delta), trip.in(a),    trip.in(b),
                       trip.in(c), trip.in(d),     trip.in(gate), trip.in(state)};
  trip->scan(scan, scan.u);
  trip.out(scan.u, out);
  trip.out(scan.state, state);
}

}  // namespace

void list_fusions(KernelList& kernels) {
  kernels.insert(
      kernels.end(),
      {{"selective_scan/plain", 1e-6, [](Inputs& inputs) { return scan_trial(inputs, false, run_scan); }},
       {"selective_scan/gated", 1e-6, [](Inputs& inputs) { return scan_trial(inputs, true, run_scan); }},
       {"group_norm/fused", 1e-6, group_trial},
       {"linear/normed", 1e-5, normed_trial},
       {"linear/perceptron", 1e-5, perceptron_trial},
       {"embedding", 0, embedding_trial},
       {"combine", 1e-6, combine_trial},
       {"spatial_softmax", 1e-6, keypoint_trial}});
}

}  // namespace kernlet::cuda
