// Each function gives the bits of the C++ one, which has its own tests.

#include "kernlet/kernels.h"

#include <cstring>

#include "support/c_calls.h"
#include "support/targets.h"

namespace kernlet {
namespace {

class CKernels : public testing::Test {
 protected:
  // The bytes are compared, since some results are NaN.
  template <class C, class Cpp>
  static void expect_same(const std::vector<int64_t>& shape, const C& in_c, const Cpp& in_cpp) {
    const BothViews result(shape, 98), expected(shape, 99);
    EXPECT_OK(in_c(result.c()));
    const char* path = nullptr;
    EXPECT_OK(kernlet_last_path(&path));
    in_cpp(expected.cpp());
    EXPECT_EQ(path, last_path());
    EXPECT_EQ(std::memcmp(result.values().data(), expected.values().data(), 4 * result.values().size()), 0)
        << path;
  }

  kernlet_workspace scratch(int64_t bytes) {
    memory_.resize(bytes);
    return {memory_.data(), bytes};
  }

  std::vector<std::byte> memory_;
  int64_t bytes_ = 0;
  const BothViews x_{{5, 64}, 1}, y_{{5, 64}, 2}, row_{{64}, 3}, other_row_{{64}, 4}, matrix_{{64, 64}, 5};
};

// `out` is the result in both calls.
#define EXPECT_SAME(shape, in_c, in_cpp) \
  expect_same(                           \
      shape, [&](const kernlet_view* out) { return in_c; }, [&](const View& out) { in_cpp; })

using Shape = std::vector<int64_t>;
const Shape kRows{5, 64};

TEST_F(CKernels, Elementwise) {
  using Unary = std::pair<decltype(&kernlet_exp), void (*)(const ConstView&, const View&, Executor&)>;
  for (const Unary& each : std::initializer_list<Unary>{{kernlet_exp, exp},
                                                        {kernlet_log, log},
                                                        {kernlet_tanh, tanh},
                                                        {kernlet_erf, erf},
                                                        {kernlet_sigmoid, sigmoid},
                                                        {kernlet_silu, silu},
                                                        {kernlet_softplus, softplus},
                                                        {kernlet_mish, mish},
                                                        {kernlet_gelu, gelu},
                                                        {kernlet_gelu_tanh, gelu_tanh},
                                                        {kernlet_relu, relu},
                                                        {kernlet_abs, abs},
                                                        {kernlet_cast, cast},
                                                        {kernlet_copy, copy}})
    EXPECT_SAME(kRows, each.first(x_.c(), out, nullptr), each.second(x_.cpp(), out, default_executor()));
  using Binary = std::pair<decltype(&kernlet_add), decltype(&add)>;
  for (const Binary& each : std::initializer_list<Binary>{{kernlet_add, add},
                                                          {kernlet_subtract, subtract},
                                                          {kernlet_multiply, multiply},
                                                          {kernlet_divide, divide},
                                                          {kernlet_power, power},
                                                          {kernlet_minimum, minimum},
                                                          {kernlet_maximum, maximum}})
    EXPECT_SAME(kRows, each.first(x_.c(), row_.c(), out, nullptr),
                each.second(x_.cpp(), row_.cpp(), out, default_executor()));
}

TEST_F(CKernels, Rows) {
  EXPECT_SAME(kRows, kernlet_softmax(x_.c(), 0, out, nullptr), softmax(x_.cpp(), 0, out));
  EXPECT_SAME(kRows, kernlet_log_softmax(x_.c(), -1, out, nullptr), log_softmax(x_.cpp(), -1, out));
  const int axis = 0;
  EXPECT_SAME(Shape{64}, kernlet_sum(x_.c(), &axis, 1, out, nullptr), sum(x_.cpp(), {&axis, 1}, out));
  EXPECT_SAME(kRows, kernlet_rms_norm(x_.c(), nullptr, 0.5, out, nullptr),
              rms_norm(x_.cpp(), {}, {0.5}, out));
  EXPECT_SAME(kRows, kernlet_layer_norm(x_.c(), row_.c(), other_row_.c(), 0.5, out, nullptr),
              layer_norm(x_.cpp(), row_.cpp(), other_row_.cpp(), {0.5}, out));
}

TEST_F(CKernels, Products) {
  EXPECT_OK(kernlet_matmul_workspace_bytes(threads(), &bytes_));
  const kernlet_workspace room = scratch(bytes_);
  const int64_t by_columns[] = {1, 64};
  kernlet_view turned = *matrix_.c();
  turned.strides = by_columns;
  EXPECT_SAME(kRows, kernlet_matmul(x_.c(), &turned, out, room, nullptr),
              matmul(x_.cpp(), {matrix_.values().data(), {64, 64}, {1, 64}}, out, memory_));
  EXPECT_SAME(kRows, kernlet_gemm(x_.c(), matrix_.c(), y_.c(), 2, 3, out, room, nullptr),
              gemm(x_.cpp(), matrix_.cpp(), y_.cpp(), 2, 3, out, memory_));

  uint8_t a[] = {255, 255}, a_zero = 5;
  int8_t b[] = {127, 127}, b_zero = -3;
  int32_t sum = 0;
  const int64_t two = 2;
  const kernlet_view views[] = {{a, KERNLET_U8, 1, &two, nullptr},
                                {b, KERNLET_I8, 1, &two, nullptr},
                                {&a_zero, KERNLET_U8, 0, nullptr, nullptr},
                                {&b_zero, KERNLET_I8, 0, nullptr, nullptr},
                                {&sum, KERNLET_I32, 0, nullptr, nullptr}};
  EXPECT_OK(kernlet_matmul_integer(&views[0], &views[1], &views[2], &views[3], &views[4], room, nullptr));
  EXPECT_EQ(sum, 2 * 250 * 130);
}

TEST_F(CKernels, Linear) {
  const Weights expected(matrix_.cpp(), Format::q4_0);
  std::vector<std::byte> blocks(64 * row_bytes(Format::q4_0, 64));
  quantize(matrix_.cpp(), Format::q4_0, blocks);
  const auto converted = made(kernlet_weights_free, kernlet_weights_new, matrix_.c(), "q4_0", nullptr);
  const auto stored = made(kernlet_weights_free, kernlet_weights_from_blocks, blocks.data(),
                           std::ssize(blocks), "Q4_0", 64, 64, nullptr);
  for (const kernlet_weights* weights : {converted.get(), stored.get()}) {
    EXPECT_OK(kernlet_linear_workspace_bytes(weights, 5, threads(), &bytes_));
    EXPECT_SAME(kRows, kernlet_linear(x_.c(), weights, row_.c(), out, scratch(bytes_), "exact", nullptr),
                linear(x_.cpp(), expected, row_.cpp(), out, memory_));
    EXPECT_EQ(last_path().rfind("linear/q4_0/" + target_in_path(), 0), 0U);
    const int32_t ids[] = {9, 0, 63, 9, 1};
    EXPECT_SAME(kRows, kernlet_embedding(ids, 5, weights, out, nullptr), embedding(ids, expected, out));
  }
}

TEST_F(CKernels, Attention) {
  const Shape shape{1, 2, 5, 16};
  const BothViews q(shape, 1), k({1, 1, 9, 16}, 2), v({1, 1, 9, 16}, 3), mask({5, 9}, 4);
  EXPECT_OK(kernlet_attention_workspace_bytes(16, 16, threads(), &bytes_));
  EXPECT_SAME(shape, kernlet_attention(q.c(), k.c(), v.c(), nullptr, out, scratch(bytes_), nullptr),
              attention(q.cpp(), k.cpp(), v.cpp(), {}, out, memory_));
  int64_t offset = 2, length = 6, one = 1;
  const float scale = 0.7F;
  const kernlet_view lengths{&length, KERNLET_I64, 1, &one, nullptr};
  const kernlet_attention_options options{mask.c(), true, &offset, &scale, 2, 3, &lengths};
  const AttentionOptions same{mask.cpp(), true, offset, scale, 2, 3, {&length, {1}}};
  EXPECT_SAME(shape, kernlet_attention(q.c(), k.c(), v.c(), &options, out, scratch(bytes_), nullptr),
              attention(q.cpp(), k.cpp(), v.cpp(), same, out, memory_));
}

TEST_F(CKernels, Convolutions) {
  const kernlet_window_axis axes[] = {{2, 1, 1, 0}, {1, 2, 0, 3}};
  const std::array<WindowAxis, 2> same{{{2, 1, 1, 0}, {1, 2, 0, 3}}};
  const BothViews line({1, 4, 10}, 1), image({1, 4, 10, 7}, 2), taps({4, 4, 3}, 3), window({4, 2, 3, 3}, 4),
      bias({4}, 5);
  for (const bool transposed : {false, true}) {
    const auto weights =
        made(kernlet_conv_weights_free, kernlet_conv_weights_new, taps.c(), 1, transposed, "bf16", nullptr);
    const ConvWeights expected(taps.cpp(), {1, transposed, DType::bf16});
    EXPECT_OK(kernlet_conv_workspace_bytes(line.c(), weights.get(), axes, threads(), &bytes_));
    EXPECT_SAME((Shape{1, 4, transposed ? 20 : 5}),
                (transposed ? kernlet_conv_transpose1d : kernlet_conv1d)(line.c(), weights.get(), bias.c(),
                                                                         axes, out, scratch(bytes_), nullptr),
                (transposed ? conv_transpose1d : conv1d)(line.cpp(), expected, bias.cpp(), same[0], out,
                                                         memory_, default_executor()));
  }
  const auto weights =
      made(kernlet_conv_weights_free, kernlet_conv_weights_new, window.c(), 2, false, nullptr, nullptr);
  EXPECT_OK(kernlet_conv_workspace_bytes(image.c(), weights.get(), axes, threads(), &bytes_));
  EXPECT_SAME((Shape{1, 4, 5, 6}),
              kernlet_conv2d(image.c(), weights.get(), nullptr, axes, out, scratch(bytes_), nullptr),
              conv2d(image.cpp(), ConvWeights(window.cpp(), {2}), {}, same, out, memory_));
}

TEST_F(CKernels, Scan) {
  const BothViews a({3, 64}, 6), b({5, 3}, 7), c({5, 3}, 8), state({3, 64}, 9), expected_state({3, 64}, 9);
  EXPECT_SAME(
      kRows, kernlet_selective_scan(x_.c(), y_.c(), a.c(), b.c(), c.c(), row_.c(), state.c(), out, nullptr),
      selective_scan(x_.cpp(), y_.cpp(), a.cpp(), b.cpp(), c.cpp(), row_.cpp(), expected_state.cpp(), out));
  EXPECT_EQ(state.values(), expected_state.values());
}

TEST_F(CKernels, APoolOfItsOwnOrALentOneGivesTheSameBits) {
  int largest_team = 0;
  const kernlet_run backwards = [](void* pool, int count, kernlet_task task, const void* context) {
    *static_cast<int*>(pool) = count;
    while (count-- > 0) task(context, count);
  };
  const auto lent = made(kernlet_executor_free, kernlet_executor_lend, 3, backwards, &largest_team);
  const auto own = made(kernlet_executor_free, kernlet_executor_new, 3);
  const Shape shape{300, 1000};
  const BothViews large(shape);
  for (kernlet_executor* executor : {lent.get(), own.get()})
    EXPECT_SAME(shape, kernlet_softmax(large.c(), 1, out, executor), softmax(large.cpp(), 1, out));
  EXPECT_EQ(largest_team, 3);
}

TEST_F(CKernels, TheMachineIsTheSameAsInCpp) {
  const char* target = nullptr;
  const int before = threads();
  int count = 0;
  EXPECT_OK(kernlet_set_max_isa("portable"));
  EXPECT_OK(kernlet_isa(&target));
  EXPECT_OK(kernlet_set_threads(before + 1));
  EXPECT_OK(kernlet_threads(&count));
  EXPECT_STREQ(target, "portable");
  EXPECT_EQ(count, before + 1);
  EXPECT_STREQ(kernlet_version(), KERNLET_VERSION);
  set_max_isa(available_isas().back());
  set_threads(before);
}

TEST_F(CKernels, BadArgumentsGiveAStatusAndAMessage) {
  const auto with = [&](auto kernlet_view::*field, auto value) {
    kernlet_view changed = *x_.c();
    changed.*field = value;
    return kernlet_exp(&changed, y_.c(), nullptr);
  };
  const int64_t negative[] = {5, -1};
  EXPECT_C_ERROR(with(&kernlet_view::dtype, 9), "x has dtype 9");
  EXPECT_C_ERROR(with(&kernlet_view::rank, -1), "x has rank -1");
  EXPECT_C_ERROR(with(&kernlet_view::rank, 9), "x has rank 9");
  EXPECT_C_ERROR(with(&kernlet_view::shape, nullptr), "x has no shape");
  EXPECT_C_ERROR(with(&kernlet_view::shape, &negative[0]), "[5, -1]");
  EXPECT_C_ERROR(with(&kernlet_view::data, nullptr), "has no data");
  EXPECT_C_ERROR(kernlet_exp(x_.c(), nullptr, nullptr), "out is NULL");
  EXPECT_C_ERROR(kernlet_exp(x_.c(), row_.c(), nullptr), "[64]");
  EXPECT_C_ERROR(kernlet_matmul(x_.c(), matrix_.c(), y_.c(), {nullptr, 8}, nullptr), "the workspace is NULL");
  EXPECT_C_ERROR(kernlet_matmul(x_.c(), matrix_.c(), y_.c(), {&bytes_, -8}, nullptr), "count of -8");
  EXPECT_C_ERROR(kernlet_linear(x_.c(), nullptr, nullptr, y_.c(), {}, nullptr, nullptr), "weights is NULL");
  EXPECT_C_ERROR(kernlet_set_max_isa("sse9"), "sse9");
  EXPECT_C_ERROR(kernlet_set_max_isa(nullptr), "ceiling is NULL");
  EXPECT_C_ERROR(kernlet_weights_new(matrix_.c(), nullptr, nullptr, nullptr), "address is NULL");

  auto* weights = reinterpret_cast<kernlet_weights*>(&bytes_);
  EXPECT_C_ERROR(kernlet_weights_new(matrix_.c(), "q3", nullptr, &weights), "unknown format 'q3'");
  EXPECT_EQ(weights, nullptr);
  kernlet_weights_free(weights);
  kernlet_executor* executor = nullptr;
  EXPECT_C_ERROR(kernlet_executor_lend(2, nullptr, nullptr, &executor), "run is NULL");
  EXPECT_C_ERROR(kernlet_executor_new(0, &executor), "expected 1 to 1024");
}

}  // namespace
}  // namespace kernlet
