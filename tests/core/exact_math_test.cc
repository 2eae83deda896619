#include "core/exact_math.h"

#include <gtest/gtest.h>

#include <cmath>

#include "core/random.h"

namespace kernlet {
namespace {

TEST(ExactMath, AgreesWithLibm) {
  Random random(0);
  for (int trial = 0; trial < 20000; ++trial) {
    const double angle = std::ldexp(2 * random.uniform() - 1, trial % 33);
    ASSERT_NEAR(exact::sin_cos(angle).sin, std::sin(angle), 1e-13) << angle;
    ASSERT_NEAR(exact::sin_cos(angle).cos, std::cos(angle), 1e-13) << angle;
    const double base = std::pow(1e15, random.uniform()), exponent = -random.uniform();
    ASSERT_NEAR(exact::pow(base, exponent) / std::pow(base, exponent), 1, 1e-13) << base << '^' << exponent;
  }
}

}  // namespace
}  // namespace kernlet
