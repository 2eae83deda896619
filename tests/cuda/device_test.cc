// The queue, its graphs and its transfers.

#include <numeric>

#include "backends/cuda/host/round_trip.h"
#include "cuda/gpu.h"
#include "kernels/registry/registry.h"
#include "support/product.h"

namespace kernlet {
namespace {

using Queue = OnGpu;
using cuda::counters;

Floats downloaded(const cuda::RoundTrip& trip, const Buffer& buffer) {
  Floats values(buffer.rows * buffer.columns);
  trip->download(buffer, values);
  return values;
}

TEST(Gpu, IsThereOrTheErrorSaysWhy) {
  try {
    EXPECT_GE(cuda::device_info().compute_capability, 75);
  } catch (const Error&) {
    EXPECT_TRUE(refused(cuda::device_info, "no NVIDIA driver") ||
                refused(cuda::device_info, "finds no device"));
  }
}

TEST_F(Queue, MovesArraysThatPassItsStaging) {
  const cuda::RoundTrip trip;
  for (const Dims& shape : {Dims{2, 1'100'003}, {1500, 701}}) {
    Floats values(shape.product());
    std::iota(values.begin(), values.end(), 0.0F);
    EXPECT_TRUE(downloaded(trip, trip.in({values.data(), shape})) == values);
  }
}

TEST_F(Queue, RunsMoreLaunchesThanOneGraphHolds) {
  const cuda::RoundTrip trip;
  const Buffer sum = trip->allocate(1, 1), term = trip->allocate(1, 1);
  for (int step = 1; step <= 4200; ++step) {
    trip->upload_floats(std::array{static_cast<float>(step)}, term);
    trip->combine({{1, sum}, {1, term}}, kNoLimit, sum);
  }
  EXPECT_EQ(downloaded(trip, sum), Floats{4200 * 4201 / 2.0F});
}

TEST_F(Queue, GivesAGraphNewArgumentsAndForgetsTheOldest) {
  const cuda::RoundTrip trip;
  const Buffer x = trip->allocate(1, 600);
  const auto scaled = [&](int times, float factor, int64_t count) {
    const Buffer part = x.some_columns(0, count);
    trip->upload_floats(Floats(count, 1), part);
    for (int time = 0; time < times; ++time) trip->combine({{factor, part}}, kNoLimit, part);
    return downloaded(trip, part);
  };
  const int64_t built = counters().graphs_built, updated = counters().nodes_updated;
  for (int turn = 0; turn < 2; ++turn) EXPECT_EQ(scaled(2, 3, 5), Floats(5, 9));
  EXPECT_EQ(counters().nodes_updated, updated);
  EXPECT_EQ(scaled(2, 4, 600), Floats(600, 16));
  EXPECT_EQ(counters().graphs_built, built + 1);
  for (int turn = 0; turn < 40; ++turn)
    EXPECT_EQ(scaled(turn % 20, 2, 5), Floats(5, static_cast<float>(1 << turn % 20)));
}

TEST_F(Queue, KeepsTheOrderAroundANormThatItCannotFuse) {
  const Floats values = gaussian_floats(6 * 8, 0), weight = gaussian_floats(8 * 8, 1);
  const auto run = [&](Device device) {
    const auto backend = open_backend(device, Precision::exact, default_executor());
    const Buffer x = backend->constant({values.data(), {6, 8}}), y = backend->allocate(6, 8),
                 gain = backend->constant(std::span(weight).first(8));
    const DeviceConv conv = backend->convolution({weight.data(), {8, 8, 1}}, {}, {}, DType::f32);
    backend->group_norm(x, {gain, gain, 2}, x);
    backend->convolve(x, {1, 6}, conv, y);
    backend->group_norm(y, {gain, gain, 2}, y);
    backend->activate(y, {Function::mish, y}, y);
    backend->group_norm(y, {gain, gain, 4}, x);
    backend->activate(x, {Function::mish}, y);
    backend->combine({{1, x}, {1, y}}, kNoLimit, x);
    Floats result(values.size());
    backend->download(x, result);
    return Numbers(result.begin(), result.end());
  };
  EXPECT_LE(relative_error(run(Device::cuda), run(Device::cpu)), 1e-5);
}

TEST_F(Queue, SaysWhenTheDevicesMemoryIsTooLittleAndGoesOn) {
  const cuda::RoundTrip trip;
  EXPECT_REFUSED(trip->allocate(1 << 20, 1 << 20), "too little device memory: 4398047 MB more are needed");
  EXPECT_EQ(downloaded(trip, trip->allocate(1, 2)), Floats(2));
}

}  // namespace
}  // namespace kernlet
