// What only the stand-in can show: its own checks, and machines that fail.

#include "stand_in.h"

#include <cuda_runtime.h>

#include "backends/cuda/host/census.h"
#include "backends/cuda/host/round_trip.h"
#include "kernlet/flow_head.h"
#include "support/policy_files.h"
#include "support/product.h"
#include "support/targets.h"

namespace kernlet {
namespace {

using stand_in::machine;

class StandIn : public testing::Test {
 protected:
  void TearDown() override { machine() = {}; }
};
using StandInDeathTest = StandIn;

struct Given {
  float* values;
  int64_t unused[2];
};

void run(void (*kernel)(Given), unsigned blocks, float* values) {
  stand_in::Arguments arguments{};
  std::memcpy(arguments.bytes, &values, sizeof values);
  stand_in::run_grid(reinterpret_cast<const void*>(kernel), blocks, 64, arguments);
}

template <bool kWaits>
void swap_warps(Given given) {
  __shared__ float shared[64];
  shared[threadIdx.x] = static_cast<float>(blockIdx.x + 1);
  if (kWaits) __syncthreads();
  given.values[blockIdx.x] += shared[threadIdx.x ^ 32];
}

TEST_F(StandIn, ShowsAMissingBarrier) {
  Floats with(2), without(2);
  run(swap_warps<true>, 2, with.data());
  run(swap_warps<false>, 2, without.data());
  EXPECT_EQ(with, (Floats{64, 128}));
  EXPECT_NE(without, with);
}

TEST_F(StandInDeathTest, StopsAtAnOverrunOrAtThreadsThatPart) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto backend = open_backend(Device::cuda, Precision::exact, default_executor());
  auto* values = reinterpret_cast<float*>(backend->allocate(1, 60).memory);
  EXPECT_DEATH(run([](Given given) { given.values[threadIdx.x] = 1; }, 1, values), "heap-buffer-overflow");
  EXPECT_DEATH(run(
                   [](Given) {
                     if (threadIdx.x > 0) __syncthreads();
                   },
                   1, nullptr),
               "a barrier lacks");
  EXPECT_DEATH(run(
                   [](Given) {
                     if (threadIdx.x > 0) __shfl_sync(~0U, 0, 0);
                   },
                   1, nullptr),
               "a shuffle lacks");
}

TEST_F(StandIn, EachReasonForHavingNoGpuIsNamed) {
  const CheckpointFolder folder = mamba_with_flow_head();
  for (const auto& [posed, reason] :
       {std::pair{stand_in::Machine{.driver_version = 0}, "no NVIDIA driver is installed"},
        {{.driver_version = 11080}, "driver is too old: it has CUDA 11.8, and this build needs 13.0"},
        {{.devices = 0}, "the driver finds no device"},
        {{.compute_capability = 61}, "compute capability 6.1; expected 7.5 or later"},
        {{.memory_bytes = 20'000}, "too little device memory"}}) {
    machine() = posed;
    EXPECT_REFUSED(FlowHead(folder.path, {{}, Device::cuda}), reason);
  }
}

TEST_F(StandIn, KernelsDoNotOverlapIfTheyWereCompiledForAnOlderDevice) {
  machine().compiled_for = 80;
  float value = 0;
  cuda::softplus({&value, Dims{}}, {&value, Dims{}});
  EXPECT_FLOAT_EQ(value, 0.6931472F);
}

TEST_F(StandIn, AFailureOfAnyCallIsAnErrorAndLeaksNothing) {
  const Floats values(300, 1);
  const auto use_every_call = [&] {
    const cuda::RoundTrip trip;
    const Buffer x = trip.in({values.data(), {300, 1}}), y = trip.room_for({300, 1});
    const DeviceConv conv = trip->convolution({values.data(), {1, 1, 1, 1}}, {}, {}, DType::f32);
    Floats result(300);
    const auto multiply = [&](float factor) {
      trip->convolve(x, {15, 20}, conv, y);
      trip->combine({{factor, y}}, kNoLimit, y);
      trip->download(y, result);
      EXPECT_EQ(result, Floats(300, factor));
    };
    for (const float factor : {2.0F, 3.0F, 4.0F}) multiply(factor);
    cuda::take_census([&] { multiply(5); });
  };
  constexpr int64_t kPlenty = 1000;
  machine().calls_before_failure = kPlenty;
  use_every_call();
  const int64_t calls = kPlenty - machine().calls_before_failure;
  ASSERT_GT(calls, 50);
  for (int64_t call = 0; call < calls; ++call) {
    machine().calls_before_failure = call;
    EXPECT_REFUSED(use_every_call(), "failed: an error of the stand-in") << call;
  }
}

}  // namespace
}  // namespace kernlet
