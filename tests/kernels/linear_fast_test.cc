// linear() with Precision::fast.

#include <cmath>

#include "kernels/linear/reference.h"
#include "kernels/quant/format.h"
#include "kernels/registry/registry.h"
#include "support/product.h"
#include "support/targets.h"

namespace kernlet {
namespace {

Floats fast_product(std::span<const float> x, const Weights& weights,
                    Executor& executor = default_executor()) {
  return product(x, weights, executor, {}, Precision::fast);
}

TEST(FastLinear, TakesTheDotInstructionOnlyForBf16AndWhereItPays) {
  const Bf16DotForced restored;
  const Floats x = gaussian_floats(int64_t{7} * 256, 1);
  for (const Format format : weight_formats()) {
    const Weights weights = random_weights(format, 40, 256);
    on_every_target([&] {
      for (const bool pays : {false, true}) {
        bf16_dot_pays() = pays;
        const Floats exact = product(x, weights);
        const std::string exact_path = last_path();
        EXPECT_EQ(exact_path.find("avx512-bf16"), std::string::npos);
        const bool takes_dot = pays && format == Format::bf16 && isa_variant() == "avx512-bf16";
        EXPECT_EQ(fast_product(x, weights) == exact, !takes_dot);
        EXPECT_EQ(last_path(), takes_dot ? "linear/bf16/avx512-bf16/tiled" : exact_path);
      }
    });
  }
}

TEST(FastLinear, KeepsItsTolerancesAndItsBitsInAnyBatch) {
  const Bf16DotForced forced;
  constexpr int64_t kRows = 70, kTokens = 29;
  ThreadPool pool(3);
  for (const int64_t columns : {1, 31, 32, 33, 1026}) {
    Inputs inputs(columns);
    const auto stored = inputs.blocks(Format::bf16, kRows, columns);
    const Weights weights = Weights::from_blocks(stored, Format::bf16, kRows, columns);
    const Floats x = gaussian_floats(kTokens * columns, 1);
    Floats rounded = x;
    for (float& value : rounded) value = to_float(to_bfloat16(value));
    const auto error = [&](const Floats& result, const Floats& input) {
      return relative_error(
          {result.begin(), result.end()},
          reference::linear({input.begin(), input.end()}, stored, Format::bf16, {}, columns));
    };
    on_every_target([&] {
      const Floats together = fast_product(x, weights, pool);
      EXPECT_LE(error(together, isa_variant() == "avx512-bf16" ? rounded : x), 1e-5);
      EXPECT_LE(error(together, x), 4e-3);
      for (int64_t batch = 1; batch <= 13; ++batch) {
        EXPECT_EQ(fast_product(std::span(x).first(batch * columns), weights),
                  Floats(together.begin(), together.begin() + batch * kRows));
      }
    });
  }
}

TEST(FastLinear, OneTokenSkipsPrefetchesWhereTheCpuGainsByIt) {
  const Bf16DotForced forced;
  const Weights weights = random_weights(Format::bf16, 70, 99);
  const Floats x = gaussian_floats(99, 1);
  const bool of_this_cpu = streams_best_unaided();
  on_every_target([&] {
    streams_best_unaided() = false;
    const Floats expected = fast_product(x, weights);
    streams_best_unaided() = true;
    EXPECT_EQ(fast_product(x, weights), expected);
    EXPECT_EQ(last_path().ends_with("/stream-unaided"), isa_variant() == "avx512-bf16");
  });
  streams_best_unaided() = of_this_cpu;
}

TEST(FastLinear, AnOddRowDoesNotReadTheNextBand) {
  const Bf16DotForced forced;
  Floats matrix(size_t{64} * 3, 1);
  matrix[size_t{32} * 3] = NAN;
  const Weights weights({matrix.data(), {64, 3}}, Format::bf16);
  on_every_target([&] { EXPECT_EQ(fast_product(Floats(3, 2), weights)[0], 6); });
}

}  // namespace
}  // namespace kernlet
