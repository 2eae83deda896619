// What the row kernels (norms, softmax, RoPE, elementwise) must do beyond matching their references.

#include <cmath>
#include <functional>
#include <numeric>

#include "core/os.h"
#include "kernels/norm/reference.h"
#include "kernels/reduce/reference.h"
#include "support/operators.h"

namespace kernlet {
namespace {

TEST(Softmax, SmallTermsAreNotLostBesideADominantOne) {
  for (const float gap : {5.0F, 12.0F, 17.0F, 20.0F}) {
    on_every_target([&] {
      Floats x(100'001, 0);
      x[0] = gap;
      const View view(x.data(), {std::ssize(x)});
      softmax(view, 0, view);
      EXPECT_NEAR(std::accumulate(x.begin(), x.end(), 0.0), 1, 1e-6) << gap;
    });
  }
}

TEST(Softmax, TakesAnyAxisHugeLogitsAndMinusInfinity) {
  on_every_target([] {
    Floats x = {3e38F, -INFINITY, 3e38F, -3e38F};
    const View view(x.data(), {2, 2});
    softmax(view, 0, view);
    EXPECT_EQ(x, Floats({0.5F, 0, 0.5F, 1}));
    EXPECT_REFUSED(softmax(view, 2, view), "axis 2 is out of range for shape [2, 2]");
  });
}

TEST(LayerNorm, ALargeMeanDoesNotCancelTheVariance) {
  on_every_target([] {
    Floats x = {9999, 10001, 9999, 10001};
    const Floats ones(4, 1);
    layer_norm({x.data(), {4}}, {ones.data(), {4}}, {}, {0}, {x.data(), {4}});
    EXPECT_EQ(x, Floats({-1, 1, -1, 1}));
  });
}

TEST(LayerNorm, KeepsItsToleranceFarFromZeroAndWhenTheFirstElementsAreOutliers) {
  Inputs inputs(0);
  for (const float mean : {1e3F, 1e6F}) {
    for (const bool has_outliers : {false, true}) {
      const View x = dense(inputs, {2, 40'000}, DType::f32, 0, mean), out = dense(inputs, x.shape);
      if (has_outliers) std::fill_n(static_cast<float*>(x.data), 16, 0.0F);
      on_every_target([&] {
        layer_norm(x, {}, {}, {}, out);
        EXPECT_LE(error_against(reference::layer_norm(numbers_of(x), 40'000, {}, {}, 1e-5), out), 1e-6)
            << mean;
      });
    }
  }
}

TEST(Norms, GiveTheirSumAndStatisticsInPlace) {
  on_every_target([] {
    Floats x = {1, 2, 3, 4}, residual = {0, 5, 1, 4}, mean(2);
    std::vector<double> inverse(2);
    const View view(x.data(), {2, 2}), sum(residual.data(), {2, 2});
    layer_norm(view, {}, {},
               {.eps = 0,
                .residual = sum,
                .sum_out = sum,
                .mean_out = {mean.data(), {2, 1}},
                .inverse_out = {inverse.data(), {2, 1}}},
               view);
    EXPECT_EQ(residual, Floats({1, 7, 4, 8}));
    EXPECT_EQ(x, Floats({-1, 1, -1, 1}));
    EXPECT_EQ(mean, Floats({4, 6}));
    EXPECT_EQ(inverse, Numbers({1.0 / 3, 0.5}));
    EXPECT_REFUSED(rms_norm(view, {}, {.sum_out = view}, view), "the sum overlaps out");
    EXPECT_REFUSED(group_norm(view, 3, {}, {}, 0, view),
                   "3 groups; expected a number that divides the 2 channels");
  });
}

TEST(Norms, SquaresBeyondF32) {
  on_every_target([] {
    Floats x = {0x1p100F, -0x1p100F};
    layer_norm({x.data(), {2}}, {}, {}, {}, {x.data(), {2}});
    EXPECT_EQ(x, Floats({1, -1}));
    x = {3e-30F, -3e-30F};
    rms_norm({x.data(), {2}}, {}, {.eps = 0, .statistics = DType::f64}, {x.data(), {2}});
    EXPECT_EQ(x, Floats({1, -1}));
  });
}

// Rows of every tail, rows longer than softmax holds, and rows long enough to be cut into pieces.
TEST(Rows, EveryTailInEveryTypeOnBothPaths) {
  std::vector<int64_t> lengths(40);
  std::iota(lengths.begin(), lengths.end(), 9);
  lengths.insert(lengths.end(), {255, 256, 257, 2048, 2049, 4096, 4097, 33'000});
  for (const DType dtype : kRealTypes) {
    for (const int64_t size : lengths) {
      Inputs inputs(size);
      const View x = dense(inputs, {2, size}, dtype, 0, 1), out = dense(inputs, x.shape, dtype);
      const View of_rows = dense(inputs, {2}, dtype == DType::f64 ? dtype : DType::f32),
                 of_columns = dense(inputs, {size}, dtype);
      const Numbers numbers = numbers_of(x), by_rows = reference::softmax(numbers, size, 1),
                    by_columns = reference::softmax(numbers, 2, size);
      const Numbers sums = reference::sum(numbers, size, 1), highest = reference::max(numbers, 2, size),
                    normal = reference::layer_norm(numbers, size, {}, {}, 1e-5);
      const auto expect = [&](const Numbers& expected, const View& result, const char* path) {
        EXPECT_LE(error_against(expected, result), dtype == DType::f64 ? 1e-14 : 1e-6)
            << last_path() << " of " << size;
        EXPECT_EQ(last_variant(), path);
      };
      on_every_target([&] {
        copy(x, out);
        softmax(out, 1, out);
        expect(by_rows, out, size <= (dtype == DType::f64 ? 2048 : 4096) ? "short-rows" : "rows");
        softmax(x, 0, out);
        expect(by_columns, out, "columns");
        layer_norm(x, {}, {}, {}, out);
        expect(normal, out, "rows");
        sum(x, std::array{1}, of_rows);
        expect(sums, of_rows, size > 32'768 ? "pieces" : "rows");
        max(x, std::array{0}, of_columns);
        expect(highest, of_columns, "columns");
      });
    }
  }
}

TEST(Rows, ThreadsChangeNoBitOnEitherSideOfTheirThreshold) {
  Inputs inputs(0);
  const View x = dense(inputs, {2000, 100}), out = dense(inputs, x.shape);
  const std::function<void(const View&, const View&, Executor&)> kernels[] = {
      [](const View& in, const View& to, Executor& executor) { softmax(in, 1, to, executor); },
      [](const View& in, const View& to, Executor& executor) { log_softmax(in, 0, to, executor); },
      [](const View& in, const View& to, Executor& executor) { rms_norm(in, {}, {}, to, executor); },
      [](const View& in, const View& to, Executor& executor) {
        sum(in, std::array{0}, slice(to, 0, 0, 1), executor);
      },
      [](const View& in, const View& to, Executor& executor) {
        mean(in, std::array{0, 1}, slice(slice(to, 0, 0, 1), 1, 0, 1), executor);
      }};
  ThreadPool pool(3);
  for (const auto& kernel : kernels) {
    const auto run = [&](int64_t rows, Executor& executor) {
      std::memset(out.data, 0, rows * 100 * sizeof(float));
      kernel(slice(x, 0, 0, rows), slice(out, 0, 0, rows), executor);
      return numbers_of(slice(out, 0, 0, rows));
    };
    const int64_t threshold = threading_threshold(2000, run);
    EXPECT_LT(threshold, 1000) << last_path();
    on_every_target([&] {
      LentExecutor alone(1);
      for (const int64_t rows : {threshold - 1, threshold, int64_t{2000}})
        EXPECT_EQ(run(rows, pool), run(rows, alone)) << last_path();
    });
  }
}

TEST(Rows, AHalfOutputIsTheF32OneRoundedOnce) {
  const Floats x = gaussian_floats(100, 1), weight = gaussian_floats(50, 2);
  const ConstView input(x.data(), {2, 1, 50}), scale(weight.data(), {50});
  const Weights weights = random_weights(Format::f16, 50, 50);
  std::vector<std::byte> workspace(linear_workspace_bytes(weights, 2, 1));
  const std::vector<double> frequencies(25, 0.5);
  const std::function<void(const View&)> kernels[] = {
      [&](const View& out) { silu(input, out); }, [&](const View& out) { softmax(input, -1, out); },
      [&](const View& out) { rms_norm(input, scale, {}, out); },
      [&](const View& out) { rope(input, frequencies, 3, RopePairing::halves, out); },
      [&](const View& out) {
        linear({x.data(), {2, 50}}, weights, scale, {out.data, out.dtype, {2, 50}, {50, 1}}, workspace);
      }};
  on_every_target([&] {
    for (const auto& kernel : kernels) {
      Floats wide(100);
      std::vector<Float16> f16(100);
      std::vector<BFloat16> bf16(100);
      for (const View& out :
           {View(wide.data(), input.shape), View(f16.data(), input.shape), View(bf16.data(), input.shape)})
        kernel(out);
      for (size_t i = 0; i < wide.size(); ++i) {
        ASSERT_EQ(f16[i].bits, to_float16(wide[i]).bits) << last_path();
        ASSERT_EQ(bf16[i].bits, to_bfloat16(wide[i]).bits) << last_path();
      }
    }
  });
}

TEST(Rows, OffsetsPassTwoToThe31) {
  constexpr int64_t kStride = (int64_t{1} << 31) + 8;
  const auto pages = os::allocate_pages((kStride + 1) * sizeof(BFloat16), false);
  auto* sparse = reinterpret_cast<BFloat16*>(pages.get());
  const Floats planted = {3, 4}, ones = {1, 1};
  on_every_target([&] {
    cast({planted.data(), {2, 1}}, {sparse, {2, 1}, {kStride, 1}});
    EXPECT_EQ(to_float(sparse[kStride]), 4);
    Floats out(2);
    cast({sparse, {2}, {kStride}}, {out.data(), {2}});
    EXPECT_EQ(out, planted);
    EXPECT_EQ(product(ones, Weights({sparse, {1, 2}, {1, kStride}})), Floats{7});

    const Weights one({ones.data(), {1, 1}});
    std::vector<std::byte> workspace(linear_workspace_bytes(one, 2, 1));
    const View far(sparse, {2, 1}, {kStride, 1});
    linear(far, one, {ones.data(), {1}}, far, workspace);
    EXPECT_EQ(to_float(sparse[kStride]), 5);
  });
}

TEST(Rows, EmptyArraysAreFineAndWrongOnesAreNamed) {
  Floats data(8);
  const View none(static_cast<float*>(nullptr), {0, 4}), four(data.data(), {4}), eight(data.data(), {8});
  exp(none, none);
  softmax(none, 0, none);
  rms_norm(none, four, {}, none);
  const View endless(static_cast<float*>(nullptr), {int64_t{1} << 50, 0});
  layer_norm(endless, {}, {}, {}, endless);
  EXPECT_REFUSED(exp(four, eight), "exp: out has shape [8]; expected [4]");
  EXPECT_REFUSED(exp({static_cast<float*>(nullptr), {4}}, four), "has no data");
  EXPECT_REFUSED(View(data.data(), {-1}), "expected sizes of 0 or more");
  EXPECT_REFUSED(rms_norm(eight, four, {}, eight), "weight has shape [4]; expected [8]");
  EXPECT_REFUSED(rms_norm(four, four, {-1}, four), "eps is -1");
  EXPECT_REFUSED(rope(four, std::vector{1.0}, 0, RopePairing::halves, four), "expected [tokens, heads, dim]");
}

}  // namespace
}  // namespace kernlet
