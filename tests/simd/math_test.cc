#include <bit>
#include <cmath>
#include <iostream>

#include "kernels/elementwise/reference.h"
#include "kernlet/elementwise.h"
#include "support/product.h"
#include "support/targets.h"

namespace kernlet {
namespace {

using Unary = void (*)(const ConstView&, const View&, Executor&);

Floats mapped(Unary kernel, Floats x) {
  const View view(x.data(), {std::ssize(x)});
  kernel(view, view, default_executor());
  return x;
}

double ulps(float result, double exact) {
  const auto rounded = static_cast<float>(exact);
  if (!std::isfinite(rounded) || !std::isfinite(result)) {
    return result == rounded || (std::isnan(result) && std::isnan(rounded)) ? 0 : INFINITY;
  }
  return std::abs(result - exact) / std::ldexp(1.0, std::max(std::ilogb(exact), -126) - 23);
}

// Over every `step`-th f32 bit pattern.
void expect_within(const char* name, Unary kernel, double (*exact)(double), double bound, uint64_t step) {
  on_every_target([&] {
    double worst = 0;
    for (uint64_t bits = 0; bits >> 32 == 0;) {
      Floats x;
      for (; bits >> 32 == 0 && x.size() < 65536; bits += step)
        x.push_back(std::bit_cast<float>(static_cast<uint32_t>(bits)));
      const Floats y = mapped(kernel, x);
      for (size_t i = 0; i < x.size(); ++i) worst = std::max(worst, ulps(y[i], exact(x[i])));
    }
    EXPECT_LE(worst, bound);
    if (step == 1) std::cout << name << " on " << isa_variant() << ": " << worst << " ULP\n";
  });
}

constexpr double kExpUlps = 1.05;
constexpr double kLogUlps = 1;

TEST(VectorMath, ExpAndLogKeepTheirBoundsOnASample) {
  expect_within("exp", exp, reference::exp, kExpUlps, 8191);
  expect_within("log", log, reference::log, kLogUlps, 8191);
}

// Takes minutes: run it with --gtest_also_run_disabled_tests after changing either function.
TEST(VectorMath, DISABLED_ExpAndLogKeepTheirBoundsOnEveryValue) {
  expect_within("exp", exp, reference::exp, kExpUlps, 1);
  expect_within("log", log, reference::log, kLogUlps, 1);
}

TEST(VectorMath, SaturatesExactly) {
  constexpr float kInf = INFINITY;
  on_every_target([] {
    EXPECT_EQ(mapped(exp, {kInf, -kInf, 0, 89, -104}), Floats({kInf, 0, 1, kInf, 0}));
    EXPECT_EQ(mapped(log, {kInf, 0, -0.0F, 1}), Floats({kInf, -kInf, -kInf, 0}));
    EXPECT_EQ(mapped(sigmoid, {kInf, -kInf, 0}), Floats({1, 0, 0.5F}));
    for (const Unary activation : {silu, gelu, gelu_tanh}) {
      EXPECT_EQ(mapped(activation, {kInf, -kInf, 1e30F, -1e30F, 0}), Floats({kInf, 0, 1e30F, 0, 0}));
    }
    for (const Unary kernel : std::initializer_list<Unary>{exp, log, sigmoid, silu, gelu, gelu_tanh}) {
      EXPECT_TRUE(std::isnan(mapped(kernel, {NAN})[0]));
    }
    EXPECT_TRUE(std::isnan(mapped(log, {-1})[0]));
  });
}

}  // namespace
}  // namespace kernlet
