#include "kernlet/attention.h"

#include <cmath>

#include "support/product.h"
#include "support/targets.h"

namespace kernlet {
namespace {

struct Sequence {
  static constexpr int64_t kHeads = 6, kKvHeads = 2, kDim = 32;

  explicit Sequence(int64_t length)
      : tokens(length),
        queries(gaussian_floats(length * kHeads * kDim, 1, 2)),
        keys(gaussian_floats(length * kKvHeads * kDim, 2)),
        values(gaussian_floats(length * kKvHeads * kDim, 3)) {}

  // Every token's output, when they are fed `batch` at a time.
  Floats attend(KvType type, int64_t batch, const CachedAttentionOptions& options, Executor& executor) const {
    KvCache cache({kKvHeads, kDim, tokens, type});
    std::vector<std::byte> workspace(
        cached_attention_workspace_bytes(cache.shape(), kHeads, executor.width()));
    Floats out(queries.size());
    for (int64_t first = 0; first < tokens; first += batch) {
      const int64_t count = std::min(batch, tokens - first), q = first * kHeads * kDim,
                    kv = first * kKvHeads * kDim;
      cache.append({&keys[kv], {count, kKvHeads, kDim}}, {&values[kv], {count, kKvHeads, kDim}}, executor);
      cached_attention({&queries[q], {count, kHeads, kDim}}, cache, options, {&out[q], {count, kHeads, kDim}},
                       workspace, executor);
    }
    return out;
  }

  int64_t tokens;
  Floats queries, keys, values;
};

class CachedAttention : public testing::TestWithParam<KvType> {};

INSTANTIATE_TEST_SUITE_P(Types, CachedAttention, testing::Values(KvType::f32, KvType::f16, KvType::int8),
                         [](const auto& test) { return std::string(name(test.param)); });

TEST_P(CachedAttention, PrefillAndDecodeOnAnyThreadsGiveTheSameBits) {
  const Sequence sequence(700);
  ThreadPool one(1), three(3);
  on_every_target([&] {
    const std::string path = "cached_attention/" + std::string(name(GetParam())) + "/" + std::string(isa());
    const Floats together = sequence.attend(GetParam(), 700, {}, one);
    EXPECT_EQ(last_path(), path + (kIsArm && GetParam() != KvType::f32 ? "/prefill-widened" : "/prefill"));
    EXPECT_EQ(sequence.attend(GetParam(), 1, {}, three), together);
    EXPECT_EQ(last_path(), path + "/decode-split");

    const CachedAttentionOptions windowed{0.25F, 131};
    const Floats batched = sequence.attend(GetParam(), 17, windowed, three);
    EXPECT_EQ(sequence.attend(GetParam(), 1, windowed, one), batched);
    EXPECT_EQ(last_path(), path + "/decode");
  });
}

TEST_P(CachedAttention, ANanInAnUnseenTokenDoesNotLeak) {
  constexpr int64_t kPoisoned = 20, kWindow = 3;
  const Sequence clean(40);
  Sequence poisoned = clean;
  const int64_t width = Sequence::kKvHeads * Sequence::kDim;
  std::fill_n(&poisoned.keys[kPoisoned * width], width, NAN);
  std::fill_n(&poisoned.values[kPoisoned * width], width, NAN);
  on_every_target([&] {
    const Floats expected = clean.attend(GetParam(), 40, {{}, kWindow}, default_executor());
    const Floats result = poisoned.attend(GetParam(), 40, {{}, kWindow}, default_executor());
    for (int64_t i = 0; i < std::ssize(result); ++i) {
      const int64_t token = i / (Sequence::kHeads * Sequence::kDim);
      ASSERT_TRUE(token >= kPoisoned && token < kPoisoned + kWindow ? std::isnan(result[i])
                                                                    : result[i] == expected[i])
          << token;
    }
  });
}

TEST(CachedAttentionPitfalls, ARowWhoseScoresAreAllMinusInfinityGivesZeros) {
  const float query = 1, key = -INFINITY, value = 5;
  on_every_target([&] {
    KvCache cache({1, 1, 1, KvType::f32});
    cache.append({&key, {1, 1, 1}}, {&value, {1, 1, 1}});
    std::vector<std::byte> workspace(cached_attention_workspace_bytes(cache.shape(), 1, 1));
    float out = NAN;
    cached_attention({&query, {1, 1, 1}}, cache, {}, {&out, {1, 1, 1}}, workspace);
    EXPECT_EQ(out, 0);
  });
}

TEST(CachedAttentionErrors, NameTheValueAndWhatWasExpected) {
  Floats data(256);
  KvCache cache({2, 8, 3});
  std::vector<std::byte> workspace(cached_attention_workspace_bytes(cache.shape(), 2, 1));
  const View two(data.data(), {2, 2, 8}), three_heads(data.data(), {1, 3, 8});
  EXPECT_REFUSED(cached_attention(two, cache, {}, two, workspace), "2 queries, but the cache holds 0");
  cache.append(two, two);
  EXPECT_REFUSED(cache.append(two, two), "the cache is full: it holds 2 of 3");
  EXPECT_EQ(cache.length(), 2);
  EXPECT_REFUSED(cache.append(three_heads, three_heads), "keys has shape [1, 3, 8]; expected [1, 2, 8]");
  EXPECT_REFUSED(cached_attention(three_heads, cache, {}, three_heads, workspace), "3 query heads");
  EXPECT_REFUSED(cached_attention(two, cache, {{}, 0}, two, workspace), "a window of 0");
  EXPECT_REFUSED(cached_attention(two, cache, {}, two, {}), "a workspace of 0 bytes");
  EXPECT_REFUSED(cache.rewind(3), "position 3; expected 0 to 2");
  EXPECT_REFUSED(KvCache({1, 0, 1}), "head_dim is 0");
}

}  // namespace
}  // namespace kernlet
