#include "kernlet/half.h"

#include <bit>
#include <cmath>
#include <vector>

#include "kernlet/elementwise.h"
#include "support/targets.h"

namespace kernlet {
namespace {

struct F16 {
  using Type = Float16;
  static constexpr int kMantissaBits = 10;
  static Type narrow(float value) { return to_float16(value); }
};

struct BF16 {
  using Type = BFloat16;
  static constexpr int kMantissaBits = 7;
  static Type narrow(float value) { return to_bfloat16(value); }
};

template <class Half>
class HalfType : public testing::Test {
 protected:
  using Type = typename Half::Type;
  static constexpr int kInfinity = 0x7fff >> Half::kMantissaBits << Half::kMantissaBits;

  // IEEE 754's definition. At kInfinity it gives the number that would come next.
  static double magnitude(int bits) {
    const int exponent = bits >> Half::kMantissaBits, bias = kInfinity >> (Half::kMantissaBits + 1);
    const int mantissa = bits % (1 << Half::kMantissaBits) + (exponent > 0 ? 1 << Half::kMantissaBits : 0);
    return std::ldexp(mantissa, std::max(exponent, 1) - bias - Half::kMantissaBits);
  }

  // Every value, each midpoint, and the floats on either side of each, with what they round to.
  static void rounding_cases(std::vector<float>& values, std::vector<uint16_t>& expected) {
    for (int bits = 0; bits < kInfinity; ++bits) {
      const auto exact = static_cast<float>(magnitude(bits));
      const auto middle = static_cast<float>((magnitude(bits) + magnitude(bits + 1)) / 2);
      const std::pair<float, int> cases[] = {{exact, bits},
                                             {std::nextafter(middle, 0.0F), bits},
                                             {middle, bits + bits % 2},
                                             {std::nextafter(middle, INFINITY), bits + 1}};
      for (const auto& [value, result] : cases) {
        values.insert(values.end(), {value, -value});
        expected.insert(expected.end(),
                        {static_cast<uint16_t>(result), static_cast<uint16_t>(result | 0x8000)});
      }
    }
    values.insert(values.end(), {INFINITY, 0x1.fffffep127F, 0x1p-149F});
    expected.insert(expected.end(), {kInfinity, kInfinity, 0});
  }
};

using Halves = testing::Types<F16, BF16>;
TYPED_TEST_SUITE(HalfType, Halves, testing::internal::DefaultNameGenerator);

TYPED_TEST(HalfType, EveryValueWidensExactly) {
  std::vector<typename TypeParam::Type> all(65536);
  for (int bits = 0; bits < 65536; ++bits) all[bits].bits = static_cast<uint16_t>(bits);
  on_every_target([&] {
    std::vector<float> widened(65536);
    cast({all.data(), {65536}}, {widened.data(), {65536}});
    for (int bits = 0; bits < 65536; ++bits) {
      for (const float value : {to_float(all[bits]), widened[bits]}) {
        const int unsigned_bits = bits & 0x7fff;
        ASSERT_EQ(std::isnan(value), unsigned_bits > this->kInfinity) << bits;
        if (std::isnan(value)) continue;
        ASSERT_EQ(std::abs(value),
                  unsigned_bits == this->kInfinity ? INFINITY : this->magnitude(unsigned_bits))
            << bits;
        ASSERT_EQ(std::signbit(value), bits >= 0x8000) << bits;
      }
    }
  });
}

TYPED_TEST(HalfType, NarrowingRoundsToNearestEvenAroundEveryValue) {
  std::vector<float> values;
  std::vector<uint16_t> expected;
  this->rounding_cases(values, expected);
  on_every_target([&] {
    std::vector<typename TypeParam::Type> narrowed(values.size());
    cast({values.data(), {std::ssize(values)}}, {narrowed.data(), {std::ssize(values)}});
    for (size_t i = 0; i < values.size(); ++i) {
      ASSERT_EQ(TypeParam::narrow(values[i]).bits, expected[i]) << values[i];
      ASSERT_EQ(narrowed[i].bits, expected[i]) << values[i];
    }
  });
}

TYPED_TEST(HalfType, ANanStaysANanWhateverItsPayload) {
  for (const uint32_t bits : {0x7f800001U, 0x7fffffffU, 0xffffffffU, 0xffc00000U}) {
    const auto nan = std::bit_cast<float>(bits);
    EXPECT_TRUE(std::isnan(to_float(TypeParam::narrow(nan))));
    on_every_target([&] {
      typename TypeParam::Type narrowed{};
      cast({&nan, {1}}, {&narrowed, {1}});
      EXPECT_TRUE(std::isnan(to_float(narrowed)));
    });
  }
}

}  // namespace
}  // namespace kernlet
