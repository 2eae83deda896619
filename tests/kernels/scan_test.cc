#include "kernlet/scan.h"

#include <cmath>
#include <numbers>

#include "kernels/common/views.h"
#include "support/product.h"
#include "support/targets.h"

namespace kernlet {
namespace {

TEST(Scan, CarriesItsStateAcrossCalls) {
  const float one = 1, rate = -std::numbers::ln2_v<float>;
  on_every_target([&] {
    for (const std::vector<int64_t>& chunks : {std::vector<int64_t>{3}, {1, 2}, {2, 0, 1}, {1, 1, 1}}) {
      float state = 0, y[3] = {}, *next = y;
      for (const int64_t tokens : chunks) {
        const ConstView ones(&one, {tokens, 1}, {0, 0});
        selective_scan(ones, ones, {&rate, {1, 1}}, ones, ones, {}, {&state, {1, 1}}, {next, {tokens, 1}});
        next += tokens;
      }
      EXPECT_FLOAT_EQ(y[0], 1);
      EXPECT_FLOAT_EQ(y[1], 1.5);
      EXPECT_FLOAT_EQ(y[2], 1.75);
      EXPECT_EQ(state, y[2]);
    }
  });
}

TEST(Scan, GivesTheSameBitsInAnyChunksAndInPlace) {
  Inputs inputs(0);
  const View u = inputs.values({33, 150}, DType::f32), delta = inputs.gaussian({33, 150}, 0.02F, 0.1F),
             a = inputs.gaussian({16, 150}, 1, -4), b = inputs.gaussian({33, 16}),
             c = inputs.gaussian({33, 16}), d = inputs.gaussian({150}), whole = inputs.output({33, 150});
  selective_scan(u, delta, a, b, c, d, {}, whole);
  Floats state(16 * 150);
  for (const auto& [first, count] : {std::pair{0, 16}, {16, 1}, {17, 16}}) {
    const View part = slice(u, 0, first, count);
    selective_scan(part, slice(delta, 0, first, count), a, slice(b, 0, first, count),
                   slice(c, 0, first, count), d, {state.data(), {16, 150}}, part);
  }
  EXPECT_EQ(numbers_of(u), numbers_of(whole));
}

TEST(Scan, OneTokenUpdatesItsStateInPlaceWithTheSameBits) {
  constexpr int64_t kChannels = 2100, kSize = 5;
  Inputs inputs(0);
  const View u = inputs.gaussian({3, kChannels}), delta = inputs.gaussian({3, kChannels}, 0.02F, 0.1F),
             b = inputs.gaussian({3, kSize}), c = inputs.gaussian({3, kSize}),
             d = inputs.gaussian({kChannels});
  Floats rates = gaussian_floats(kSize * kChannels, 1);
  for (float& rate : rates) rate = -std::abs(rate);
  const ConstView a(rates.data(), {kSize, kChannels});
  on_every_target([&] {
    Floats state(rates.size()), stepped_state = state, y(3 * kChannels), stepped_y = y;
    selective_scan(u, delta, a, b, c, d, {state.data(), a.shape}, {y.data(), u.shape});
    for (int64_t token = 0; token < 3; ++token) {
      const auto one = [&](const View& view) { return slice(view, 0, token, 1); };
      selective_scan(one(u), one(delta), a, one(b), one(c), d, {stepped_state.data(), a.shape},
                     one({stepped_y.data(), u.shape}));
      EXPECT_TRUE(last_path().ends_with("/step"));
    }
    EXPECT_EQ(stepped_y, y);
    EXPECT_EQ(stepped_state, state);
  });
}

TEST(Scan, ForgetsAfterALongStepAndKeepsANaNToItsChannel) {
  const float u[] = {1, NAN, 1, 1}, delta[] = {1, 1, 1e30F, 1}, a[] = {-1, -1}, ones[] = {1, 1};
  on_every_target([&] {
    float y[4];
    selective_scan({u, {2, 2}}, {delta, {2, 2}}, {a, {1, 2}}, {ones, {2, 1}}, {ones, {2, 1}}, {}, {},
                   {y, {2, 2}});
    EXPECT_EQ(y[0], 1);
    EXPECT_EQ(y[2], 1e30F);
    EXPECT_TRUE(std::isnan(y[1]) && std::isnan(y[3]));
  });
}

}  // namespace
}  // namespace kernlet
