#include "kernlet/sampler.h"

#include <cmath>

#include "support/product.h"
#include "support/targets.h"

namespace kernlet {
namespace {

void expect_shares(const SamplingOptions& options, const Floats& expected) {
  constexpr int kDraws = 10000;
  const Floats logits = {std::log(0.1F), std::log(0.4F), -INFINITY, std::log(0.2F), std::log(0.3F)};
  Sampler sampler(5, options);
  std::vector<int> counts(5);
  for (int draw = 0; draw < kDraws; ++draw) ++counts[sampler.sample(logits)];
  for (int id = 0; id < 5; ++id) {
    EXPECT_NEAR(counts[id] / double{kDraws}, expected[id], expected[id] == 0 ? 0 : 0.02) << id;
  }
}

TEST(Sampler, DrawsFromTheRightDistribution) {
  expect_shares({0, {}, {}}, {0, 1, 0, 0, 0});
  expect_shares({1e-30F, {}, {}}, {0, 1, 0, 0, 0});
  expect_shares({1, {}, {}}, {0.1F, 0.4F, 0, 0.2F, 0.3F});
  expect_shares({0.5F, {}, {}}, {1 / 30.0F, 16 / 30.0F, 0, 4 / 30.0F, 9 / 30.0F});
  expect_shares({1, 2, {}}, {0, 4 / 7.0F, 0, 0, 3 / 7.0F});
  expect_shares({1, 50, 0.75F}, {0, 4 / 9.0F, 0, 2 / 9.0F, 3 / 9.0F});
  expect_shares({1, {}, 0.01F}, {0, 1, 0, 0, 0});
  // After top-k the two likeliest hold 7/9, which reaches 0.75.
  expect_shares({1, 3, 0.75F}, {0, 4 / 7.0F, 0, 0, 3 / 7.0F});
}

TEST(Sampler, ASeedFixesTheSequence) {
  const auto sequence = [logits = gaussian_floats(1000, 0)](uint64_t seed) {
    Sampler sampler(1000, {1, {}, 0.9F, seed});
    std::vector<int32_t> ids(20);
    for (int32_t& id : ids) id = sampler.sample(logits);
    return ids;
  };
  EXPECT_EQ(sequence(1), sequence(1));
  EXPECT_NE(sequence(1), sequence(2));
}

TEST(Sampler, TiesGoToTheLowerIdAndBadInputIsRefused) {
  EXPECT_EQ(Sampler(3, {}).sample(Floats{1, 2, 2}), 1);
  EXPECT_EQ(Sampler(3, {1, 1, {}}).sample(Floats{1, 2, 2}), 1);
  EXPECT_REFUSED(Sampler(2, {}).sample(Floats{1, NAN}), "the logit of token 1 is");
  EXPECT_REFUSED(Sampler(1, {}).sample(Floats{-INFINITY}), "every logit");
  EXPECT_REFUSED(Sampler(3, {}).sample(Floats{1}), "1 logits; expected 3");
  EXPECT_REFUSED(Sampler(3, {-1, {}, {}}), "temperature is -1");
  EXPECT_REFUSED(Sampler(3, {1, 0, {}}), "top_k is 0");
  EXPECT_REFUSED(Sampler(3, {1, {}, 1.5F}), "top_p is 1.5");
}

}  // namespace
}  // namespace kernlet
