// What the elementwise kernels must do beyond matching their references on drawn shapes.

#include <cmath>
#include <limits>

#include "kernels/elementwise/functions.h"
#include "kernels/elementwise/reference.h"
#include "support/operators.h"

namespace kernlet {
namespace {

// A tail, a misaligned start and in-place use may change no bit of what a long row gives.
TEST(Elementwise, EveryTailAtEveryAlignmentAndInPlace) {
  constexpr int64_t kLong = 1024 + 64;
  Inputs inputs(0);
  for (const DType dtype : {DType::f32, DType::f16, DType::bf16, DType::f64, DType::i32, DType::i64}) {
    for (const Function function : {is_real(dtype) ? Function::tanh : Function::abs, Function::subtract,
                                    Function::less, Function::where}) {
      const Form form = info(function).form;
      std::vector<ConstView> whole;
      whole.reserve(arity(form));
      for (int i = 0; i < arity(form); ++i)
        whole.emplace_back(dense(inputs, {kLong}, form == Form::choice && i == 0 ? DType::boolean : dtype));
      const View all = dense(inputs, {kLong}, form == Form::comparison ? DType::boolean : dtype),
                 guarded = dense(inputs, {kLong}, all.dtype);
      on_every_target([&] {
        evaluate(function, whole, all, default_executor());
        for (int64_t index = 0; index < 66; ++index) {
          const int64_t length = index < 34 ? index : kLong - index;
          const auto end_of = [&](const auto& view) { return slice(view, 0, kLong - length, length); };
          std::vector<ConstView> ends;
          std::ranges::transform(whole, std::back_inserter(ends), end_of);
          if (index % 2 == 0 && form != Form::comparison) {
            copy(ends.back(), end_of(guarded));
            ends.back() = end_of(guarded);
          }
          const Numbers before = numbers_of(slice(guarded, 0, kLong - length - 1, 1));
          evaluate(function, ends, end_of(guarded), default_executor());
          ASSERT_EQ(numbers_of(end_of(guarded)), numbers_of(end_of(all))) << last_path() << " of " << length;
          ASSERT_EQ(numbers_of(slice(guarded, 0, kLong - length - 1, 1)), before);
        }
      });
    }
  }
}

TEST(Elementwise, EachBroadcastReachesItsLoop) {
  Inputs inputs(0);
  const struct {
    Dims a, b;
    const char* path;
  } cases[] = {{{3, 5, 40}, {3, 5, 40}, "same"}, {{3, 5, 40}, {}, "scalar"},  {{3, 5, 40}, {40}, "row"},
               {{3, 5, 40}, {5, 1}, "channel"},  {{50, 1}, {1, 40}, "outer"}, {{700, 3}, {3}, "staged"}};
  for (const auto& each : cases) {
    for (const DType dtype : {DType::f32, DType::f16, DType::i64}) {
      const View a = dense(inputs, each.a, dtype), b = dense(inputs, each.b, dtype);
      const View out = dense(inputs, broadcast_shape("", a.shape, b.shape), dtype);
      Numbers expected = numbers_of(a, out.shape);
      std::ranges::transform(expected, numbers_of(b, out.shape), expected.begin(), std::minus());
      on_every_target([&] {
        subtract(a, b, out);
        EXPECT_EQ(last_variant(), each.path);
        EXPECT_LE(error_against(expected, out), 1e-7);
      });
    }
  }
}

TEST(Elementwise, ThreadsAndStreamingChangeNoBitOnEitherSideOfTheirThresholds) {
  constexpr int64_t kMost = 200'000;
  Inputs inputs(0);
  const View x = dense(inputs, {kMost}), expected = dense(inputs, {kMost}),
             out = dense(inputs, {kMost}, DType::f32, 3);
  ThreadPool pool(3);
  for (const Function function : {Function::abs, Function::sigmoid}) {
    const auto run = [&](int64_t size, Executor& executor) {
      evaluate(function, std::array<ConstView, 1>{slice(x, 0, 0, size)}, slice(out, 0, 0, size), executor);
    };
    const int64_t threshold = threading_threshold(kMost, run);
    // So 65,535 and 65,536 are on one side.
    EXPECT_LT(threshold, 60'000);
    on_every_target([&] {
      LentExecutor alone(1);
      evaluate(function, std::array<ConstView, 1>{x}, expected, alone);
      const bool may_stream = function == Function::abs ? isa().starts_with("avx") : isa() == "avx512";
      // Several threads stream from five quarters of this, which is 100,001 floats in and out.
      const StreamingFrom streaming(640'006);
      for (const int64_t size :
           {threshold - 1, threshold, int64_t{65'535}, int64_t{65'536}, int64_t{100'000}, int64_t{100'001}}) {
        std::memset(out.data, 0xff, kMost * sizeof(float));
        run(size, pool);
        EXPECT_EQ(last_variant(), size > 100'000 && may_stream ? "streamed" : "same");
        EXPECT_EQ(std::memcmp(out.data, expected.data, size * sizeof(float)), 0) << size;
        EXPECT_TRUE(std::isnan(static_cast<float*>(out.data)[size]));
      }
      for (const int64_t size : {80'000, 80'001}) {
        run(size, alone);
        EXPECT_EQ(last_variant(), size > 80'000 && may_stream ? "streamed" : "same");
      }
    });
  }
}

TEST(Elementwise, EveryFunctionStreamsTheBitsThatItStores) {
  const Dims shape{3, 1100}, padded{3, 1103};
  Inputs inputs(0);
  for (const DType dtype : {DType::f32, DType::f16, DType::f64, DType::i32, DType::i64}) {
    const ConstView x = dense(inputs, shape, dtype), row = dense(inputs, {shape[1]}, dtype, 0, 9),
                    flags = dense(inputs, shape, DType::boolean);
    for (int index = 0; index < kFunctionCount; ++index) {
      const auto function = static_cast<Function>(index);
      const FunctionInfo& about = info(function);
      if (about.takes == Takes::reals && !is_real(dtype)) continue;
      const ConstView operands[] = {about.form == Form::choice ? flags : x, row, x};
      const DType result = about.form == Form::comparison ? DType::boolean : dtype;
      const int64_t size = element_bytes(result), cycles = about.cycles * (element_bytes(dtype) == 8 ? 3 : 1);
      const View stored = dense(inputs, padded, result), streamed = dense(inputs, padded, result);
      const auto run = [&](const View& out, int64_t threshold) {
        const StreamingFrom streaming(threshold);
        std::memset(out.data, 0, padded.product() * size);
        evaluate(function, std::span(operands, arity(about.form)), slice(out, 1, 1, shape[1]),
                 default_executor());
      };
      on_every_target([&] {
        run(stored, INT64_MAX);
        run(streamed, 0);
        const bool streams = isa().starts_with("avx") && cycles <= (isa() == "avx512" && size >= 4 ? 7 : 3);
        EXPECT_EQ(last_variant() == (size >= 4 ? "streamed" : "streamed-from-buffer"), streams)
            << last_path();
        EXPECT_EQ(std::memcmp(streamed.data, stored.data, padded.product() * size), 0) << last_path();
      });
    }
  }
}

TEST(Elementwise, AnOutputOutOfAlignmentIsNotStreamed) {
  constexpr int64_t kSize = 2000;
  Inputs inputs(0);
  const View x = dense(inputs, {kSize}), expected = dense(inputs, {kSize});
  const View out(inputs.bytes(kSize * 4 + 1).data(), DType::f32, x.shape, x.strides);
  ASSERT_NE(reinterpret_cast<uintptr_t>(out.data) % 4, 0);
  const StreamingFrom streaming(0);
  on_every_target([&] {
    abs(x, expected);
    abs(x, out);
    EXPECT_EQ(last_variant(), "same");
    EXPECT_EQ(std::memcmp(out.data, expected.data, kSize * 4), 0);
  });
}

TEST(Elementwise, PrefetchesFromFourMegabytes) {
  constexpr int64_t kLeast = (4 << 20) / (2 * sizeof(float));
  Inputs inputs(5);
  const View x = dense(inputs, {kLeast}), plain = dense(inputs, {kLeast}), fetched = dense(inputs, {kLeast});
  const StreamingFrom never(std::numeric_limits<int64_t>::max());
  on_every_target([&] {
    sigmoid(slice(x, 0, 0, kLeast - 1), slice(plain, 0, 0, kLeast - 1));
    EXPECT_EQ(last_variant(), "same");
    sigmoid(x, fetched);
    EXPECT_EQ(last_variant(), "prefetched");
    EXPECT_EQ(std::memcmp(fetched.data, plain.data, (kLeast - 1) * sizeof(float)), 0);
  });
}

TEST(Elementwise, AMemoryBoundCallTakesNoMoreThreadsThanMemoryFeeds) {
  Floats x(1 << 20);
  const View view(x.data(), {std::ssize(x)});
  LentExecutor executor(100);
  abs(view, view, executor);
  gelu(view, view, executor);
  EXPECT_EQ(executor.teams[0], 16);
  EXPECT_GT(executor.teams[1], 16);
}

TEST(Chain, OfTheMostInputsAndStepsWithBroadcastsAndHalves) {
  Inputs inputs(0);
  const Dims shape{40, 70};
  std::vector<ConstView> operands;
  operands.reserve(kMaxChainInputs);
  for (int i = 0; i < kMaxChainInputs; ++i)
    operands.emplace_back(inputs.values(i == 0 ? shape : inputs.broadcasting_to(shape), inputs.float_type()));
  // Every result stays alive until the second half adds it.
  std::vector<ChainStep> steps;
  steps.reserve(kMaxChainSteps);
  for (int i = 0; i < kMaxChainInputs; ++i) steps.push_back({Function::tanh, {i}});
  for (int i = 0; i < kMaxChainInputs; ++i)
    steps.push_back({Function::add, {i == 0 ? 0 : 2 * kMaxChainInputs + i - 1, kMaxChainInputs + i}});
  Numbers expected = numbers_of(operands[0]);
  for (const ConstView& operand : operands)
    std::ranges::transform(expected, numbers_of(operand, shape), expected.begin(),
                           [](double sum, double x) { return sum + std::tanh(x); });
  const View out = dense(inputs, shape, DType::f16);
  on_every_target([&] {
    for (const int64_t threshold : {int64_t{0}, INT64_MAX}) {
      const StreamingFrom streaming(threshold);
      chain(operands, steps, out);
      EXPECT_LE(error_against(expected, out), 1e-6);
    }
  });
  steps.push_back(steps.back());
  EXPECT_REFUSED(chain(operands, steps, out), "33 steps; expected 1 to 32");
  EXPECT_REFUSED(chain(operands, std::array{ChainStep{Function::add, {0, 16}}}, out),
                 "step 0 takes value 16");
  const ChainStep adds_flags[] = {{Function::less, {0, 1}}, {Function::add, {16, 0}}};
  EXPECT_REFUSED(chain(operands, adds_flags, out), "step 1 takes value 16; expected numbers");
}

TEST(Cast, RoundsOnceToNearestEvenAndSaturates) {
  on_every_target([] {
    // Each of the last two is a tie only after a first rounding to f32.
    const double x[] = {1 + 0x1p-8, 1 + 0x3p-8, 1 + 0x1p-8 + 0x1p-40, 0x1p-134 + 0x1p-170};
    BFloat16 halves[4];
    cast({x, {4}}, {halves, {4}});
    EXPECT_EQ(numbers_of({halves, {4}}), Numbers({1, 1 + 0x1p-6, 1 + 0x1p-7, 0x1p-133}));

    const float wild[] = {-1.9F, 300, 3e9F, -INFINITY, NAN};
    int32_t words[5];
    uint8_t bytes[5];
    int64_t longs[5];
    cast({wild, {5}}, {words, {5}});
    cast({wild, {5}}, {bytes, {5}});
    cast({wild, {5}}, {longs, {5}});
    EXPECT_EQ(numbers_of({words, {5}}), Numbers({-1, 300, INT32_MAX, INT32_MIN, 0}));
    EXPECT_EQ(numbers_of({bytes, {5}}), Numbers({0, 255, 255, 0, 0}));
    EXPECT_EQ(numbers_of({longs, {5}}), Numbers({-1, 300, 3e9, -0x1p63, 0}));
  });
}

TEST(Elementwise, IntegerDivisionNeverTraps) {
  on_every_target([] {
    int64_t a[] = {INT64_MIN, -7, 7}, b[] = {-1, 2, 0};
    divide({a, {2}}, {b, {2}}, {a, {2}});
    EXPECT_EQ(a[0], INT64_MIN);
    EXPECT_EQ(a[1], -3);
    EXPECT_REFUSED(divide({a, {3}}, {b, {3}}, {a, {3}}), "divide: a divisor is 0");
  });
}

TEST(Elementwise, WrongArgumentsAreNamed) {
  Floats data(16);
  int32_t whole[4] = {};
  const View four(data.data(), {4}), three(data.data() + 8, {3}), integers(whole, {4});
  EXPECT_REFUSED(add(four, three, four), "add: shapes [4] and [3] do not broadcast");
  EXPECT_REFUSED(exp(integers, integers), "exp: the input has type i32; expected one of f32, f64, f16, bf16");
  EXPECT_REFUSED(add(four, integers, four), "the second input has type i32");
  EXPECT_REFUSED(less(four, four, four), "out has type f32; expected bool");
  EXPECT_REFUSED(where(four, four, four, four), "the first input has type f32; expected bool");
  EXPECT_REFUSED(exp(four, {data.data() + 1, {4}}), "exp: out partly overlaps the input");
  EXPECT_REFUSED(add(four, {data.data(), {1}}, four), "out partly overlaps the second input");
  // Interleaved is not overlapping.
  exp({data.data(), {4}, {2}}, {data.data() + 1, {4}, {2}});
  EXPECT_EQ(data[7], 1);
}

}  // namespace
}  // namespace kernlet
