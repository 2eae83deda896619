#include <cmath>

#include "kernels/attention/reference.h"
#include "support/operators.h"

namespace kernlet {
namespace {

View attended(Inputs& inputs, const ConstView& q, const ConstView& k, const ConstView& v,
              const AttentionOptions& options = {}, Executor& executor = default_executor()) {
  const View out = inputs.output({q.shape[0], q.shape[1], q.shape[2], v.shape[3]});
  attention(q, k, v, options, out,
            inputs.bytes(attention_workspace_bytes(k.shape[3], v.shape[3], executor.width())), executor);
  return out;
}

TEST(GeneralAttention, EachShapeReachesItsPathWithTheSameBitsOnAnyThreads) {
  const struct {
    int64_t heads, queries, keys;
    const char* path;
  } cases[] = {{2, 1, 200, "decode"},      {2, 1, 900, "decode-split"}, {2, 7, 200, "burst"},
               {1, 4, 900, "burst-split"}, {1, 320, 330, "prefill"},    {1, 20, 900, "prefill-split"}};
  ThreadPool pool(5);
  for (const auto& each : cases) {
    for (const DType dtype : kFloatTypes) {
      Inputs inputs(0);
      const View q = dense(inputs, {1, each.heads, each.queries, 32}, dtype),
                 k = dense(inputs, {1, each.heads, each.keys, 32}, dtype), v = dense(inputs, k.shape, dtype);
      const AttentionOptions options{.causal = true};
      const Numbers expected = reference::attention(q, k, v, options);
      on_every_target([&] {
        LentExecutor alone(1);
        const View out = attended(inputs, q, k, v, options, alone);
        EXPECT_EQ(last_variant(), each.path);
        EXPECT_LE(error_against(expected, out), 1e-5);
        EXPECT_EQ(numbers_of(attended(inputs, q, k, v, options, pool)), numbers_of(out));
      });
    }
  }
}

TEST(GeneralAttention, EveryTailOfKeysAndWidths) {
  for (int64_t size = 1; size <= 35; ++size) {
    for (const int64_t queries : {1, 13}) {
      Inputs inputs(size);
      const int64_t dim = size % 2 == 0 ? 16 : size;
      const View q = dense(inputs, {1, 1, queries, dim}), k = dense(inputs, {1, 1, size, dim}),
                 v = dense(inputs, {1, 1, size, 36 - size});
      on_every_target([&] {
        EXPECT_LE(error_against(reference::attention(q, k, v, {}), attended(inputs, q, k, v)), 1e-5) << size;
      });
    }
  }
}

// The first query sees only the first key, and the second none. All the others see some key that holds NaN.
TEST(GeneralAttention, HiddenKeysNeverLeakAndAnEmptyRowGivesZeros) {
  for (const int64_t queries : {3, 20}) {
    for (const DType mask_type : {DType::boolean, DType::f32}) {
      Inputs inputs(0);
      const View q = dense(inputs, {1, 1, queries, 16}), k = dense(inputs, {1, 1, 40, 16}),
                 v = dense(inputs, k.shape);
      for (const View& view : {k, v}) std::fill_n(static_cast<float*>(view.data) + 16, 39 * 16, NAN);
      Floats biases(queries * 40, 0);
      std::fill_n(biases.begin() + 1, 79, -INFINITY);
      View mask(biases.data(), {queries, 40});
      if (mask_type == DType::boolean) {
        const View flags = inputs.output(mask.shape, mask_type);
        const float zero = 0;
        equal(mask, {&zero, {}}, flags);
        mask = flags;
      }
      on_every_target([&] {
        const View out = attended(inputs, q, k, v, {.mask = mask});
        EXPECT_EQ(numbers_of(slice(out, 2, 0, 1)), numbers_of(slice(v, 2, 0, 1)));
        EXPECT_EQ(numbers_of(slice(out, 2, 1, 1)), Numbers(16, 0));
        EXPECT_TRUE(std::isnan(numbers_of(slice(out, 2, 2, 1))[0]));
      });
    }
  }
}

// Keys past the first 128 lie beyond a page that faults.
TEST(GeneralAttention, HiddenTilesAreNotRead) {
  Inputs inputs(0);
  const View present = dense(inputs, {1, 1, 128, 16});
  const ConstView claimed(present.data, DType::f32, {1, 1, 4096, 16}, present.strides);
  std::vector<uint8_t> flags(4096);
  std::fill_n(flags.begin(), 128, 1);
  const int32_t length = 128;
  for (const int64_t queries : {1, 30}) {
    Floats q = gaussian_floats(queries * 16, 1), out(q.size());
    const ConstView given(q.data(), {1, 1, queries, 16});
    std::vector<std::byte> workspace(attention_workspace_bytes(16, 16, 1));
    const AttentionOptions hiding[] = {{.lengths = {&length, {1}}},
                                       {.causal = true, .causal_offset = 128 - queries},
                                       {.mask = {flags.data(), DType::boolean, {4096}, {1}}}};
    for (const AttentionOptions& options : hiding) {
      AttentionOptions visible = options;
      visible.mask = {};
      on_every_target([&] {
        attention(given, claimed, claimed, options, {out.data(), given.shape}, workspace);
        EXPECT_LE(
            error_against(reference::attention(given, present, present, visible), {out.data(), given.shape}),
            1e-5);
      });
    }
  }
}

TEST(GeneralAttention, WorksInPlaceAndNamesWrongArguments) {
  Inputs inputs(0);
  const View q = dense(inputs, {1, 4, 3, 8}), k = dense(inputs, {1, 2, 5, 8});
  const Workspace workspace = inputs.bytes(attention_workspace_bytes(8, 8, 1));
  const Numbers expected = numbers_of(attended(inputs, q, k, k));
  attention(q, k, k, {}, q, workspace);
  EXPECT_EQ(numbers_of(q), expected);
  EXPECT_EQ(numbers_of(attended(inputs, q, slice(k, 2, 0, 0), slice(k, 2, 0, 0))), Numbers(96, 0));

  const int64_t six = 6;
  EXPECT_REFUSED(attended(inputs, slice(q, 1, 0, 3), k, k), "q has 3 heads; expected a multiple of the 2");
  EXPECT_REFUSED(attended(inputs, q, k, slice(k, 2, 0, 4)),
                 "v has shape [1, 2, 4, 8]; expected [1, 2, 5, 8]");
  EXPECT_REFUSED(attended(inputs, q, k, k, {.mask = k}),
                 "mask has shape [1, 2, 5, 8]; expected [1, 4, 3, 5]");
  EXPECT_REFUSED(attended(inputs, q, k, k, {.lengths = {&six, {1}}}), "lengths has 6; expected 0 to 5");
  EXPECT_REFUSED(attended(inputs, q, k, k, {.window = 0}), "a window of 0");
  EXPECT_REFUSED(attended(inputs, q, k, k, {.causal_offset = 0}), "causal is not");
  EXPECT_REFUSED(attention(k, k, k, {}, k, workspace), "out overlaps k");
  EXPECT_REFUSED(attention(q, k, k, {}, q, workspace.first(100)), "a workspace of 100 bytes");
}

}  // namespace
}  // namespace kernlet
