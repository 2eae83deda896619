#include <cmath>

#include "backends/cuda/host/round_trip.h"
#include "backends/cuda/host/trials.h"
#include "cuda/gpu.h"
#include "kernlet/kernels.h"
#include "support/product.h"

namespace kernlet {
namespace {

constexpr int kTrials = 32;

class Kernel : public OnGpu, public testing::WithParamInterface<size_t> {};

TEST_P(Kernel, MatchesItsReferenceWithTheSameBitsEachTime) {
  const KernelEntry& kernel = cuda::registered_kernels()[GetParam()];
  for (int seed = 0; seed < kTrials; ++seed) {
    Inputs inputs(seed);
    const Trial trial = kernel.draw(inputs);
    trial.run(default_executor());
    EXPECT_NE(last_path().find("/cuda"), std::string::npos) << last_path();
    const Numbers result = trial.result();
    EXPECT_LE(relative_error(result, trial.expected()), kernel.tolerance) << seed << ' ' << last_path();
    if (seed % 4 != 0) continue;
    trial.run(default_executor());
    EXPECT_EQ(trial.result(), result) << seed;
  }
}

INSTANTIATE_TEST_SUITE_P(Cuda, Kernel, testing::Range<size_t>(0, cuda::registered_kernels().size()),
                         [](const auto& test) {
                           std::string name = cuda::registered_kernels()[test.param].name;
                           std::replace(name.begin(), name.end(), '/', '_');
                           return name;
                         });

using Kernels = OnGpu;

TEST_F(Kernels, AreCheckedOnEveryPathOfTheProducts) {
  const auto launches = launches_of([] {
    for (const KernelEntry& kernel : cuda::registered_kernels()) {
      if (kernel.name.starts_with("linear") || kernel.name.starts_with("conv"))
        check_kernel(kernel, kTrials, default_executor());
    }
  });
  for (const char* type : {"f32", "bf16"}) {
    for (const char* variant : {"row", "normed-row", "4x4", "4x8", "8x8", "ragged"})
      EXPECT_TRUE(launches.contains(text_of("linear/", type, "/cuda/", variant))) << type << variant;
    for (const char* variant : {"4x4", "4x8", "8x8", "ragged"})
      EXPECT_TRUE(launches.contains(text_of("conv1d/", type, "/cuda/", variant))) << type << variant;
  }
  EXPECT_TRUE(launches.contains("conv2d/f32/cuda/cublas"));
}

TEST_F(Kernels, GiveTheCpusResultsAtTheEndsOfTheRange) {
  const Floats x{-INFINITY, -3e38F, -104,  -88.5F, -20, -1e-40F, -0.0F,    0,
                 1e-40F,    19.9F,  20.1F, 44.5F,  89,  3e38F,   INFINITY, NAN};
  const Dims shape{std::ssize(x)};
  using Own = void (*)(const ConstView&, const View&);
  using Cpu = void (*)(const ConstView&, const View&, Executor&);
  for (const auto& [own, cpu] : {std::pair<Own, Cpu>{cuda::silu, silu},
                                 {cuda::mish, mish},
                                 {cuda::gelu, gelu},
                                 {cuda::gelu_tanh, gelu_tanh},
                                 {cuda::softplus, softplus}}) {
    Floats result(x.size()), expected(x.size());
    own({x.data(), shape}, {result.data(), shape});
    const std::string path = last_path();
    cpu({x.data(), shape}, {expected.data(), shape}, default_executor());
    for (size_t i = 0; i < x.size(); ++i) {
      EXPECT_TRUE(std::isnan(expected[i])
                      ? std::isnan(result[i])
                      : result[i] == expected[i] ||
                            std::abs(result[i] - expected[i]) <= 1e-5 * std::abs(expected[i]) + 1e-35)
          << path << " of " << x[i] << " is " << result[i] << ", not " << expected[i];
    }
  }
}

TEST_F(Kernels, ResizeAnImageAsTheCpuDoes) {
  const ImageRecipe recipe{{21, 30}, {9, 47}, {7, 40}, 1, 3, {2, 3, 4}, {-1, 0, 1}};
  Inputs inputs(0);
  for (int turn = 0; turn < 8; ++turn) {
    const View image = inputs.values({21, 30, 3}, turn % 2 == 0 ? DType::u8 : DType::f32);
    const auto resized = [&](Device device) {
      const auto backend = open_backend(device, Precision::exact, default_executor());
      const Buffer pixels = backend->allocate(recipe.cropped.pixels(), 3);
      backend->upload_image(image, backend->recipe(recipe), pixels);
      Floats values(3 * pixels.rows);
      backend->download(pixels, values);
      return Numbers(values.begin(), values.end());
    };
    EXPECT_LE(relative_error(resized(Device::cuda), resized(Device::cpu)), 1e-6);
  }
}

TEST_F(Kernels, TakeEmptyArrays) {
  const Floats values(64);
  Floats out(64, 1);
  for (const Dims& shape : {Dims{0, 4, 3}, {2, 0, 3}, {2, 4, 0}}) {
    const ConstView x(values.data(), shape);
    const View result(out.data(), shape);
    cuda::silu(x, result);
    cuda::softmax(x, 1, result);
    cuda::rms_norm(x, {}, 0, result);
    cuda::layer_norm(x, {}, {}, 0, result);
    cuda::group_norm(x, 2, {}, {}, 0, result);
    cuda::causal_conv1d(x, {values.data(), {shape[2], 2}}, {}, {}, true, result);
  }
  cuda::linear({values.data(), {0, 3}}, {values.data(), {2, 3}}, {}, {out.data(), {0, 2}});
  EXPECT_EQ(out, Floats(64, 1));
  cuda::attention({values.data(), {1, 2, 8, 4}}, {values.data(), {1, 1, 0, 4}}, {values.data(), {1, 1, 0, 4}},
                  {}, {out.data(), {1, 2, 8, 4}});
  EXPECT_EQ(out, values);
}

TEST_F(Kernels, RefuseBadArguments) {
  Floats values(1000), results(1000);
  const auto in = [&](const Dims& shape) { return ConstView(values.data(), shape); };
  const auto out = [&](const Dims& shape) { return View(results.data(), shape); };
  EXPECT_REFUSED(cuda::silu(in({3}), out({4})), "out has shape [4]; expected [3]");
  EXPECT_REFUSED(cuda::silu({values.data(), DType::f64, {3}, {1}}, out({3})), "has type f64");
  EXPECT_REFUSED(cuda::linear(in({2, 3}), in({4, 5}), {}, out({2, 4})), "expected [..., in] and [out, in]");
  EXPECT_REFUSED(cuda::linear(in({2, 0}), in({4, 0}), {}, out({2, 4})), "4 outputs of 0 inputs");
  EXPECT_REFUSED(cuda::conv1d(in({1, 2, 3}), in({4, 2, 5}), {}, {}, out({1, 4, 1})), "the window spans 5");
  EXPECT_REFUSED(cuda::conv1d(in({1, 2, 3}), in({4, 2, 1}), {}, {0}, out({1, 4, 3})), "stride is 0");
  EXPECT_REFUSED(cuda::conv1d(in({1, 1, 300}), in({1, 1, 300}), {}, {}, out({1, 1, 1})), "at most 256");
  EXPECT_REFUSED(cuda::conv_transpose1d(in({1, 2, 1}), in({2, 1, 2}), {}, {1, 1}, out({1, 1, 0})),
                 "leaves an output");
  EXPECT_REFUSED(cuda::max_pool2d(in({1, 1, 4, 4}), 2, {1, 2}, out({1, 1, 7, 7})), "twice the padding");
  EXPECT_REFUSED(cuda::group_norm(in({1, 6, 2}), 4, {}, {}, 0, out({1, 6, 2})), "divides the 6 channels");
  EXPECT_REFUSED(cuda::layer_norm(in({2, 6}), in({5}), {}, 0, out({2, 6})), "weight has shape [5]");
  EXPECT_REFUSED(cuda::cached_attention(in({3, 1, 2}), in({2, 1, 2}), in({2, 1, 2}), {}, out({3, 1, 2})),
                 "3 queries");
}

}  // namespace
}  // namespace kernlet
