#include "core/overlap.h"

#include <gtest/gtest.h>

#include <bitset>

#include "kernels/registry/inputs.h"

namespace kernlet {
namespace {

TEST(Overlap, AgreesWithMarkingEveryByte) {
  static std::byte memory[4096];
  Inputs inputs(0);
  const auto draw = [&](std::bitset<sizeof memory>& marks) {
    const DType dtype = inputs.one_in(2) ? DType::f32 : inputs.one_in(2) ? DType::f16 : DType::u8;
    const Dims shape{inputs.between(1, 3), inputs.between(1, 5), inputs.between(0, 5)};
    const Dims strides{inputs.between(-60, 60), inputs.between(-12, 12), inputs.between(-3, 3)};
    const int64_t first = 2048 + inputs.between(-40, 40), size = element_bytes(dtype);
    for (int64_t index = 0; index < shape.product() * size; ++index) {
      const int64_t element = index / size, row = element / shape[2];
      marks.set(first + index % size +
                size * (row / shape[1] * strides[0] + row % shape[1] * strides[1] +
                        element % shape[2] * strides[2]));
    }
    return ConstView(memory + first, dtype, shape, strides);
  };
  int overlaps = 0;
  for (int trial = 0; trial < 5000; ++trial) {
    std::bitset<sizeof memory> of_a, of_b;
    const ConstView a = draw(of_a), b = draw(of_b);
    ASSERT_EQ(may_overlap(a, b), (of_a & of_b).any()) << trial;
    overlaps += may_overlap(a, b);
  }
  EXPECT_GT(overlaps, 1000);
  EXPECT_LT(overlaps, 4000);
}

}  // namespace
}  // namespace kernlet
