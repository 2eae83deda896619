// The last bits of the elementwise functions. docs/kernels/elementwise.md states these bounds.

#include <bit>
#include <cmath>
#include <cstring>
#include <iostream>

#include "core/random.h"
#include "kernels/elementwise/functions.h"
#include "kernels/elementwise/reference.h"
#include "support/product.h"
#include "support/targets.h"

namespace kernlet {
namespace {

struct Bound {
  Function function;
  double f32_ulps;
  double f64_ulps;
  // Results under 2^10 times the smallest normal number may be flushed to 0.
  bool flushes = false;
  // Below -1, the bound is multiplied by |x| to this power, as the function's own sensitivity to x is.
  int tail_power = 0;
};

constexpr Bound kBounds[] = {{Function::exp, 1.05, 1.05},     {Function::log, 1, 1},
                             {Function::tanh, 4, 4},          {Function::erf, 4, 4},
                             {Function::sigmoid, 4, 4, true}, {Function::silu, 5, 4, true},
                             {Function::softplus, 4, 4},      {Function::mish, 6, 6, true},
                             {Function::gelu, 8, 8, true, 2}, {Function::gelu_tanh, 6, 6, true, 3},
                             {Function::sin, 2, 3},           {Function::cos, 2, 3},
                             {Function::sqrt, 0.5, 0.5},      {Function::reciprocal, 0.5, 0.5},
                             {Function::floor, 0, 0},         {Function::ceil, 0, 0},
                             {Function::round, 0, 0}};

// Not on Apple Silicon.
constexpr bool kHasWiderReference =
    std::numeric_limits<long double>::digits > std::numeric_limits<double>::digits;

// These functions have no code for a variant. A target that the CPU lacks falls back to the one before it.
#if defined(__aarch64__)
constexpr const char* kTargets[] = {"portable", "neon"};
#else
constexpr const char* kTargets[] = {"portable", "avx2", "avx512"};
#endif

template <class T>
std::vector<T> mapped(Function function, std::vector<T> x, const std::vector<T>& y = {}) {
  const View view(x.data(), {std::ssize(x)});
  const ConstView inputs[] = {view, {y.data(), {std::ssize(y)}}};
  evaluate(function, std::span(inputs, y.empty() ? 1 : 2), view, default_executor());
  return x;
}

template <class T, class Exact>
double ulps(T result, Exact exact, bool flushes = false) {
  using Limits = std::numeric_limits<T>;
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  const auto rounded = static_cast<T>(exact);
  if (!std::isfinite(rounded) || !std::isfinite(result))
    return result == rounded || (std::isnan(result) && std::isnan(rounded)) ? 0 : INFINITY;
  if (flushes && std::abs(rounded) < 1024 * Limits::min())
    return std::abs(result) < 1025 * Limits::min() ? 0 : INFINITY;
  auto power_of_two =
      std::bit_cast<T>(std::bit_cast<Bits>(rounded) & std::bit_cast<Bits>(Limits::infinity()));
  if (power_of_two > std::abs(exact)) power_of_two /= 2;
  return static_cast<double>(std::abs(result - exact) / std::max(power_of_two, Limits::min()) /
                             Limits::epsilon());
}

// Raises each target's worst error to that over x.
template <class T, class Exact>
void measure(const Bound& bound, const std::vector<T>& x, std::vector<double>& worst) {
  std::vector<Exact> exact(x.size());
  for (size_t i = 0; i < x.size(); ++i) exact[i] = reference::elementwise<Exact>(bound.function, x[i]);
  std::vector<T> last;
  double last_error = 0;
  for (size_t target = 0; target < worst.size(); ++target) {
    set_max_isa(kTargets[target]);
    const std::vector<T> y = mapped(bound.function, x);
    if (last.empty() || std::memcmp(y.data(), last.data(), y.size() * sizeof(T)) != 0) {
      last_error = 0;
      for (size_t i = 0; i < x.size(); ++i) {
        // The references do not take limits.
        double error = std::isinf(x[i]) ? 0 : ulps(y[i], exact[i], bound.flushes);
        for (int power = 0; power < bound.tail_power && x[i] < -1; ++power) error /= -x[i];
        last_error = std::max(last_error, error);
      }
    }
    last = y;
    worst[target] = std::max(worst[target], last_error);
  }
}

void expect_within(const char* name, const std::vector<double>& worst, double bound) {
  std::cout << name << ", worst ULP by target:";
  for (const double error : worst) std::cout << ' ' << error;
  std::cout << '\n';
  EXPECT_LE(*std::ranges::max_element(worst), bound) << name;
}

class Ulps : public testing::TestWithParam<Bound> {
 protected:
  // Over every `step`-th f32 bit pattern.
  static void sweep(uint64_t step) {
    std::vector<double> worst(std::size(kTargets));
    for (uint64_t bits = 0; bits >> 32 == 0;) {
      Floats x;
      for (; bits >> 32 == 0 && x.size() < 8192; bits += step)
        x.push_back(std::bit_cast<float>(static_cast<uint32_t>(bits)));
      measure<float, double>(GetParam(), x, worst);
    }
    expect_within(info(GetParam().function).name, worst, GetParam().f32_ulps);
  }

  // Half are any bit pattern, and half are from 2^-8 to 2^10.
  static void sample_f64(int batches) {
    if (!kHasWiderReference) GTEST_SKIP() << "long double is no wider than double here";
    Random random(1);
    std::vector<double> worst(std::size(kTargets)), x(8192);
    for (int batch = 0; batch < batches; ++batch) {
      for (double& value : x) {
        int exponent = 0;
        value = std::bit_cast<double>(random.next());
        if (batch % 2 == 0)
          value = std::ldexp(std::frexp(value, &exponent), static_cast<int>(random.next() % 18) - 7);
      }
      measure<double, long double>(GetParam(), x, worst);
    }
    // The reference is itself rounded, to 11 more bits.
    expect_within(info(GetParam().function).name, worst, GetParam().f64_ulps + 0.001);
  }
};

TEST_P(Ulps, OfF32OnASample) { sweep(8191); }
TEST_P(Ulps, OfF64OnASample) { sample_f64(4); }

// These take minutes for each function: run them with --gtest_also_run_disabled_tests after changing
// one.
TEST_P(Ulps, DISABLED_OfF32OnEveryValue) { sweep(1); }
TEST_P(Ulps, DISABLED_OfF64OnMillionsOfValues) { sample_f64(2048); }

INSTANTIATE_TEST_SUITE_P(VectorMath, Ulps, testing::ValuesIn(kBounds),
                         [](const auto& test) { return kernlet::info(test.param.function).name; });

template <class T>
class Special : public testing::Test {};
using Precisions = testing::Types<float, double>;
TYPED_TEST_SUITE(Special, Precisions, testing::internal::DefaultNameGenerator);

template <class T>
testing::AssertionResult same_numbers(const std::vector<T>& a, const std::vector<T>& b) {
  for (size_t i = 0; i < a.size(); ++i) {
    if (std::isnan(a[i]) ? !std::isnan(b[i]) : a[i] != b[i] || std::signbit(a[i]) != std::signbit(b[i]))
      return testing::AssertionFailure() << "element " << i << " is " << a[i] << ", not " << b[i];
  }
  return testing::AssertionSuccess();
}

TYPED_TEST(Special, ValuesGiveTheLimitsAndKeepTheSignOfZero) {
  using T = TypeParam;
  constexpr T kInf = INFINITY, kNan = NAN, kHuge = 1e30F, kZero = -0.0;
  const std::vector<T> x = {kInf, -kInf, kNan, 0, kZero, kHuge, -kHuge};
  const std::pair<Function, std::vector<T>> cases[] = {
      {Function::exp, {kInf, 0, kNan, 1, 1, kInf, 0}},
      {Function::tanh, {1, -1, kNan, 0, kZero, 1, -1}},
      {Function::erf, {1, -1, kNan, 0, kZero, 1, -1}},
      {Function::sigmoid, {1, 0, kNan, 0.5, 0.5, 1, 0}},
      {Function::silu, {kInf, kZero, kNan, 0, kZero, kHuge, kZero}},
      {Function::mish, {kInf, kZero, kNan, 0, kZero, kHuge, kZero}},
      {Function::gelu, {kInf, kZero, kNan, 0, kZero, kHuge, kZero}},
      {Function::gelu_tanh, {kInf, kZero, kNan, 0, kZero, kHuge, kZero}},
      {Function::relu, {kInf, 0, kNan, 0, kZero, kHuge, 0}},
      {Function::round, x},
      {Function::floor, x},
      {Function::ceil, x},
      {Function::log, {kInf, kNan, kNan, -kInf, -kInf}},
      {Function::softplus, {kInf, 0, kNan}},
      {Function::sin, {kNan, kNan, kNan, 0, kZero}},
      {Function::cos, {kNan, kNan, kNan, 1, 1}}};
  on_every_target([&] {
    for (const auto& [function, expected] : cases)
      EXPECT_TRUE(
          same_numbers(mapped(function, std::vector(x.begin(), x.begin() + std::ssize(expected))), expected))
          << info(function).name;
    EXPECT_TRUE(same_numbers(mapped<T>(Function::ceil, {-0.5, 0.5}), {kZero, 1}));
    EXPECT_TRUE(same_numbers(mapped<T>(Function::round, {-0.5, 2.5, 3.5}), {kZero, 2, 4}));
  });
}

TYPED_TEST(Special, PowerFollowsTheCLibrary) {
  using T = TypeParam;
  using Limits = std::numeric_limits<T>;
  std::vector<T> x, y, edges = {NAN};
  for (const T edge : std::initializer_list<T>{0, Limits::denorm_min(), 0.5, 1, 2, 3, 2.5, 1e7F + 1, 1e30F,
                                               Limits::max(), INFINITY})
    edges.insert(edges.end(), {edge, -edge});
  for (const T base : edges) {
    x.insert(x.end(), edges.size(), base);
    y.insert(y.end(), edges.begin(), edges.end());
  }
  // Bases near 1 with results over the whole range ask the most of the logarithm.
  Random random(2);
  const auto uniform = [&] { return static_cast<double>(random.next() >> 11) * 0x1p-52 - 1; };
  for (int i = 0; i < 20000; ++i) {
    x.push_back(static_cast<T>(std::exp(uniform() * (i % 2 == 0 ? 0.5 : 80))));
    y.push_back(static_cast<T>(uniform() * std::log(Limits::max()) / std::log(x.back())));
  }
  on_every_target([&] {
    const std::vector<T> result = mapped(Function::power, x, y);
    for (size_t i = 0; i < x.size(); ++i) {
      const long double exact = std::pow(static_cast<long double>(x[i]), y[i]);
      // Without a wider type, the library's own result may be off by one.
      ASSERT_LE(ulps(result[i], exact), sizeof(T) == 4       ? 0.501
                                        : kHasWiderReference ? 2
                                                             : 3)
          << x[i] << " ^ " << y[i];
      ASSERT_TRUE(std::isnan(exact) || std::signbit(exact) == std::signbit(result[i]))
          << x[i] << " ^ " << y[i];
    }
  });
}

}  // namespace
}  // namespace kernlet
