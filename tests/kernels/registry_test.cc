// The differential test: every registered kernel against its reference, on every target.

#include "kernels/registry/registry.h"

#include <cmath>
#include <cstring>

#include "support/targets.h"

namespace kernlet {
namespace {

constexpr int kTrials = 24;

bool same_bits(const Numbers& a, const Numbers& b) {
  return a.size() == b.size() && std::memcmp(a.data(), b.data(), a.size() * sizeof(double)) == 0;
}

bool has_variants(const std::string& kernel) {
  return std::ranges::any_of(
      std::array{"gemm", "matmul", "linear", "quantize", "dequantize", "vec_dot", "embedding"},
      [&](const char* family) { return kernel.starts_with(family); });
}

class Kernel : public testing::TestWithParam<size_t> {};

TEST_P(Kernel, MatchesItsReferenceWithTheSameBitsOnAnyThreadsAndTunedTarget) {
  const KernelEntry& kernel = registered_kernels()[GetParam()];
  ThreadPool pools[] = {ThreadPool(1), ThreadPool(2), ThreadPool(3), ThreadPool(8)};
  for (int seed = 0; seed < kTrials; ++seed) {
    SCOPED_TRACE(seed);
    Numbers tuned;
    on_every_target_even_if_emulated([&] {
      // Drawn again, so that no target can pass on what another wrote.
      Inputs inputs(seed);
      const Trial trial = kernel.draw(inputs);
      trial.run(pools[1 + seed % 3]);
      const Numbers result = trial.result();
      EXPECT_LE(relative_error(result, trial.expected()), kernel.tolerance);

      const std::string path = last_path() + "/";
      EXPECT_TRUE(path.starts_with(kernel.name.substr(0, kernel.name.find('/')) + "/")) << path;
      const bool on_bf16_dot =
          isa_variant() == "avx512-bf16" && (path.starts_with("gemm/bf16/avx512-bf16/") ||
                                             (kernel.name == "linear/bf16_fast" && bf16_dot_pays()));
      const std::string target = has_variants(kernel.name) ? target_in_path() : std::string(isa());
      EXPECT_TRUE(on_bf16_dot || path.find("/" + target + "/") != std::string::npos) << path;

      trial.run(pools[0]);
      EXPECT_TRUE(same_bits(trial.result(), result)) << "on one thread";
      if (isa() == "portable" || !kernel.same_bits_on_tuned_targets) return;
      if (tuned.empty()) tuned = result;
      EXPECT_TRUE(same_bits(result, tuned)) << "against the first tuned target";
    });
  }
}

INSTANTIATE_TEST_SUITE_P(Registry, Kernel, testing::Range<size_t>(0, registered_kernels().size()),
                         [](const auto& test) {
                           std::string name = registered_kernels()[test.param].name;
                           std::replace(name.begin(), name.end(), '/', '_');
                           return name;
                         });

TEST(Registry, AWrongOrUnwrittenResultIsAnError) {
  EXPECT_EQ(relative_error({3, 4}, {3, 4}), 0);
  EXPECT_DOUBLE_EQ(relative_error({3, 5}, {3, 4}), 0.2);
  EXPECT_TRUE(std::isinf(relative_error({3, NAN}, {3, 4})));
  EXPECT_TRUE(std::isinf(relative_error({3}, {3, 4})));
}

TEST(RegistryDeathTest, InputsEndAtAGuardPage) {
  Inputs inputs(0);
  volatile std::byte* bytes = inputs.bytes(100).data();
  bytes[99] = std::byte{1};
  EXPECT_DEATH(bytes[100] = std::byte{1}, "");
}

}  // namespace
}  // namespace kernlet
