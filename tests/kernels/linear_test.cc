#include <cfenv>
#include <cmath>
#include <cstring>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

#include "core/target.h"
#include "kernels/linear/reference.h"
#include "kernels/quant/blocks.h"
#include "kernels/quant/format.h"
#include "kernels/quant/reference.h"
#include "kernels/registry/registry.h"
#include "support/product.h"
#include "support/targets.h"

namespace kernlet {
namespace {

Numbers numbers(const Floats& floats) { return {floats.begin(), floats.end()}; }

class Linear : public testing::TestWithParam<Format> {};

std::string format_name(const testing::TestParamInfo<Format>& test) { return std::string(name(test.param)); }

INSTANTIATE_TEST_SUITE_P(Formats, Linear, testing::ValuesIn(weight_formats()), format_name);

TEST_P(Linear, ATokensBitsDoNotDependOnItsBatch) {
  constexpr int64_t kRows = 70, kColumns = 256, kTokens = 101;
  const Weights weights = random_weights(GetParam(), kRows, kColumns);
  Floats x = gaussian_floats(kTokens * kColumns, 1);
  for (int64_t column = 0; column < kColumns; ++column) x[kColumns + column] *= 100;
  ThreadPool pool(3);
  on_every_target([&] {
    const Floats together = product(x, weights, pool);
    for (const int64_t batch : {1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 13, 17, 24}) {
      Floats pieces;
      for (int64_t first = 0; first < kTokens; first += batch) {
        const Floats piece = product(
            std::span(x).subspan(first * kColumns, std::min(batch, kTokens - first) * kColumns), weights);
        pieces.insert(pieces.end(), piece.begin(), piece.end());
      }
      ASSERT_EQ(pieces, together) << batch;
    }
  });
}

TEST_P(Linear, LongRowsKeepBothTolerances) {
  constexpr int64_t kRows = 70, kColumns = 14336;
  Inputs inputs(0);
  const auto blocks = inputs.blocks(GetParam(), kRows, kColumns);
  const Weights weights = Weights::from_blocks(blocks, GetParam(), kRows, kColumns);
  const Floats x = gaussian_floats(13 * kColumns, 1);
  const Numbers rounded = reference::linear(numbers(x), blocks, GetParam(), {}, kColumns);
  const Numbers unrounded =
      reference::product(numbers(x), reference::dequantize(blocks, GetParam()), {}, kColumns);
  on_every_target([&] {
    const Numbers result = numbers(product(x, weights));
    EXPECT_LE(relative_error(result, rounded), 1e-5);
    EXPECT_LE(relative_error(result, unrounded), 2e-2);
  });
}

class BlockLinear : public Linear {};

std::vector<Format> block_formats() {
  std::vector<Format> formats = weight_formats();
  std::erase_if(formats, is_float);
  return formats;
}

INSTANTIATE_TEST_SUITE_P(Formats, BlockLinear, testing::ValuesIn(block_formats()), format_name);

TEST_P(BlockLinear, ExtremeBytesDoNotSaturate) {
  const int64_t size = info(GetParam()).block_bytes, columns = 256;
  for (const int fill : {0x00, 0x7f, 0x80, 0xff}) {
    std::vector<std::byte> blocks(row_bytes(GetParam(), columns), static_cast<std::byte>(fill));
    const Float16 scales[] = {to_float16(1), to_float16(1)};
    for (size_t block = 0; block < blocks.size(); block += size) {
      if (GetParam() == Format::mxfp4) {
        blocks[block] = std::byte{127};
      } else {
        std::memcpy(&blocks[block + info(GetParam()).scale_offset], scales, info(GetParam()).has_min ? 4 : 2);
      }
    }
    const Weights weights = Weights::from_blocks(blocks, GetParam(), 1, columns);
    for (const Floats& x : {Floats(columns, 127), Floats(columns, -127), Floats(13 * columns, 127),
                            Floats(13 * columns, -127)}) {
      const Numbers expected = reference::linear(numbers(x), blocks, GetParam(), {}, columns);
      on_every_target(
          [&] { EXPECT_LE(relative_error(numbers(product(x, weights)), expected), 1e-7) << fill; });
    }
  }
}

TEST_P(Linear, ANanOrAnInfinityReachesItsOwnTokenAlone) {
  const Weights weights = random_weights(GetParam(), 1, 256);
  Floats x = gaussian_floats(int64_t{3} * 256, 1);
  x[5] = NAN;
  x[256 + 200] = INFINITY;
  on_every_target([&] {
    const Floats out = product(x, weights);
    EXPECT_TRUE(std::isnan(out[0]));
    EXPECT_FALSE(std::isfinite(out[1]));
    EXPECT_TRUE(std::isfinite(out[2]));
  });
}

TEST_P(Linear, TakesTheTunedPathForItsShape) {
  constexpr Format kCheapToUnpack[] = {Format::q4_0, Format::q4_1,  Format::q5_0,
                                       Format::q5_1, Format::mxfp4, Format::q4_k};
  const Weights weights = random_weights(GetParam(), 32, 256);
  on_every_target([&] {
    const std::string path = "linear/" + std::string(name(GetParam())) + "/" + target_in_path();
    const bool is_cheap = std::ranges::count(kCheapToUnpack, GetParam()) == 1;
    size_t most_streamed = isa() == "avx2" && is_cheap ? 12 : 4;
    if (isa() == "avx512" && !is_float(GetParam()))
      most_streamed = is_cheap || GetParam() == Format::q8_0 ? 24 : 16;
    if (isa() == "neon" && !is_float(GetParam())) most_streamed = 6;
    const char* tiled = isa_variant() == "neon-i8mm" && !is_float(GetParam()) ? "/tiled-pairs" : "/tiled";
    for (size_t tokens = 2; tokens <= 25; ++tokens) {
      product(Floats(tokens * 256), weights);
      EXPECT_EQ(last_path(), path + (tokens <= most_streamed ? "/stream" : tiled)) << tokens;
    }
  });
}

TEST_P(BlockLinear, OneTokenSkipsPrefetchesWhereTheCpuGainsByItAndKeepsItsBits) {
  constexpr int64_t kRows = 70, kColumns = 768;
  const Weights weights = random_weights(GetParam(), kRows, kColumns);
  const Floats x = gaussian_floats(2 * kColumns, 1);
  const bool of_this_cpu = streams_best_unaided();
  on_every_target([&] {
    const std::string path = "linear/" + std::string(name(GetParam())) + "/" + target_in_path();
    for (const bool unaided : {false, true}) {
      streams_best_unaided() = unaided;
      Floats first_of_two = product(x, weights);
      EXPECT_EQ(last_path(), path + "/stream");
      first_of_two.resize(kRows);
      EXPECT_EQ(product(std::span(x).first(kColumns), weights), first_of_two);
      EXPECT_EQ(last_path(), path + (unaided ? "/stream-unaided" : "/stream"));
    }
  });
  streams_best_unaided() = of_this_cpu;
}

TEST_P(BlockLinear, OneTokenStaggersALargeMatrixOnAvx2AndKeepsItsBits) {
  const bool of_this_cpu = streams_best_unaided().exchange(false);
  ThreadPool one(1), three(3);
  // The panels leave each remainder by two and three, and the last is short.
  for (const int64_t rows : {19 * 32 - 5, 20 * 32 - 21, 21 * 32}) {
    const Weights weights = random_weights(GetParam(), rows, 768);
    const Floats x = gaussian_floats(2 * 768, 1), bias = gaussian_floats(rows, 2);
    on_every_target([&] {
      Floats first_of_two = product(x, weights, one, bias);
      first_of_two.resize(rows);
      for (ThreadPool* pool : {&one, &three}) {
        EXPECT_EQ(product(std::span(x).first(768), weights, *pool, bias), first_of_two);
        EXPECT_EQ(last_path().ends_with("/stream-staggered"), isa() == "avx2");
      }
    });
  }
  streams_best_unaided() = of_this_cpu;
}

TEST(FloatLinear, OneTokenStaggersALargeMatrixOnAvx2AndKeepsItsBits) {
  for (const Format format : {Format::f32, Format::f16, Format::bf16}) {
    // A last band that is short, and rows shorter than the lag between streams.
    for (const auto& [rows, columns] : {std::pair<int64_t, int64_t>{33 * 32 - 5, 1030}, {120'000, 9}}) {
      const Weights weights = random_weights(format, rows, columns);
      const Floats x = gaussian_floats(2 * columns, 1);
      on_every_target([&] {
        Floats first_of_two = product(x, weights);
        first_of_two.resize(weights.rows());
        EXPECT_EQ(product(std::span(x).first(weights.columns()), weights), first_of_two);
        EXPECT_EQ(last_path().ends_with("/stream-staggered"), isa() == "avx2");
      });
    }
  }
}

TEST_P(Linear, PackedWeightsAreNoLargerThanStoredOnes) {
  EXPECT_EQ(Weights::storage_bytes(GetParam(), 64, 512), 64 * row_bytes(GetParam(), 512) + 64);
}

TEST(LinearPitfalls, FullRangeBytesGiveTheExactProduct) {
  // Q8_0's 127 is 255 to an unsigned instruction, and 2 * 255 * 127 is past int16.
  BlockQ8_0 block{to_float16(1).bits, {127, 127, -128, -128}};
  const Weights weights = Weights::from_blocks(std::as_bytes(std::span(&block, 1)), Format::q8_0, 1, 32);
  Floats x(64);
  x[0] = x[1] = 127;
  x[34] = x[35] = -127;
  on_every_target([&] { EXPECT_EQ(product(x, weights), Floats({2 * 127 * 127, 2 * 128 * 127})); });
}

#if defined(__aarch64__)
uint64_t float_control() {
  uint64_t bits = 0;
  __asm__ volatile("mrs %0, fpcr" : "=r"(bits));
  return bits;
}
#endif

TEST(LinearPitfalls, DenormalWeightsWorkWhateverTheCallersModeWhichIsKept) {
  const Floats matrix(size_t{512} * 256, 1e-40F), x(size_t{8} * 256, 1);
  const Weights weights({matrix.data(), {512, 256}});
  const Floats expected(size_t{8} * 512, 256 * 1e-40F);
  ThreadPool pool(3);
  on_every_target([&] {
    std::fenv_t saved;
    std::fegetenv(&saved);
    std::fesetround(FE_UPWARD);
#if defined(__x86_64__)
    _mm_setcsr((_mm_getcsr() | 0x8040) & ~0x3fU);  // flush denormals, and clear the flags
    const unsigned mode = _mm_getcsr();
#elif defined(__aarch64__)
    const uint64_t mode = float_control() | 1 << 24;  // flush denormals
    __asm__ volatile("msr fpcr, %0" : : "r"(mode));
    std::feclearexcept(FE_ALL_EXCEPT);
#endif
    const Floats out = product(x, weights, pool);
#if defined(__x86_64__)
    EXPECT_EQ(_mm_getcsr(), mode);
#elif defined(__aarch64__)
    EXPECT_EQ(float_control(), mode);
    EXPECT_EQ(std::fetestexcept(FE_ALL_EXCEPT), 0);
#endif
    EXPECT_EQ(std::fegetround(), FE_UPWARD);
    std::fesetenv(&saved);
    EXPECT_EQ(out, expected);
  });
}

TEST(LinearErrors, NameTheValueAndWhatWasExpected) {
  const Weights weights = random_weights(Format::q4_0, 8, 64);
  Floats data(1024);
  std::vector<std::byte> workspace(linear_workspace_bytes(weights, 2, 1));
  const View x(data.data(), {2, 64}), out(data.data(), {2, 8});
  EXPECT_REFUSED(linear({data.data(), {2, 32}}, weights, {}, out, workspace),
                 "x has shape [2, 32]; expected [tokens, 64]");
  EXPECT_REFUSED(linear(x, weights, {data.data(), {7}}, out, workspace), "bias has shape [7]; expected [8]");
  EXPECT_REFUSED(linear(x, weights, {}, {data.data(), {2, 9}}, workspace),
                 "out has shape [2, 9]; expected [2, 8]");
  EXPECT_REFUSED(linear(x, weights, {}, {data.data(), {2, 8}, {0, 1}}, workspace), "a place of its own");
  EXPECT_REFUSED(linear(x, weights, {}, out, std::span(workspace).first(100)), "a workspace of 100 bytes");
  EXPECT_REFUSED(linear(x, Weights(), {}, out, workspace), "the weights are empty");
  EXPECT_REFUSED(Weights({data.data(), {2, 33}}, Format::q8_0),
                 "a row of 33 values; expected a multiple of 32");
  EXPECT_REFUSED(Weights({data.data(), {2, 256}}, Format::q4_k), "cannot quantize to q4_k");
  EXPECT_REFUSED(Weights(x, {}, std::span(workspace).first(10)), "storage of 10 bytes");
  EXPECT_REFUSED(Weights::from_blocks(std::span(workspace).first(17), Format::q4_0, 1, 32),
                 "17 bytes; expected 18");
  EXPECT_REFUSED(embedding(std::vector{8}, weights, {data.data(), {1, 64}}), "id 8 is out of range");
  for (const float value : {NAN, INFINITY, 1e30F}) {
    data[70] = value;
    on_every_target([&] { EXPECT_REFUSED(Weights(x, Format::q8_0), "NaN, infinite or too large for q8_0"); });
  }
}

}  // namespace
}  // namespace kernlet
