// What the row kernels (norms, softmax, RoPE, elementwise) must do beyond matching their references.

#include <cmath>
#include <functional>
#include <numeric>

#include "core/os.h"
#include "kernlet/kernels.h"
#include "support/product.h"
#include "support/targets.h"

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
    layer_norm({x.data(), {4}}, {ones.data(), {4}}, {}, 0, {x.data(), {4}});
    EXPECT_EQ(x, Floats({-1, 1, -1, 1}));
  });
}

TEST(Rows, AHalfOutputIsTheF32OneRoundedOnce) {
  const Floats x = gaussian_floats(100, 1), weight = gaussian_floats(50, 2);
  const ConstView input(x.data(), {2, 1, 50}), scale(weight.data(), {50});
  const Weights weights = random_weights(Format::f16, 50, 50);
  std::vector<std::byte> workspace(linear_workspace_bytes(weights, 2, 1));
  const std::vector<double> frequencies(25, 0.5);
  const std::function<void(const View&)> kernels[] = {
      [&](const View& out) { silu(input, out); }, [&](const View& out) { softmax(input, -1, out); },
      [&](const View& out) { rms_norm(input, scale, 1e-5F, out); },
      [&](const View& out) { rope(input, 3, frequencies, RopePairing::halves, out); },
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
  rms_norm(none, four, 0, none);
  EXPECT_REFUSED(exp(four, eight), "exp: out has shape [8]; expected [4]");
  EXPECT_REFUSED(exp({static_cast<float*>(nullptr), {4}}, four), "has no data");
  EXPECT_REFUSED(View(data.data(), {-1}), "expected sizes of 0 or more");
  EXPECT_REFUSED(rms_norm(eight, four, 0, eight), "weight has shape [4]; expected [8]");
  EXPECT_REFUSED(rms_norm(four, four, -1, four), "eps is -1");
  EXPECT_REFUSED(rope(four, 0, std::vector{1.0}, RopePairing::halves, four), "expected [tokens, heads, dim]");
}

}  // namespace
}  // namespace kernlet
