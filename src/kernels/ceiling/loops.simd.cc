#include "kernels/ceiling/loops.h"

#include "simd/dot.h"

namespace kernlet {
namespace KERNLET_TARGET {
namespace {

// Independent sums, enough to hide the latency of any of these instructions.
constexpr int kChains = kVectorRegisters >= 32 ? 16 : kVectorRegisters - 2;

// Makes the compiler forget what it knows about a vector.
template <class Vector>
KERNLET_INLINE void conceal(Vector& vector) {
  KERNLET_UNROLL
  for (auto& part : vector.part) native::conceal(part);
}

template <class Vector, class Step>
KERNLET_INLINE Vector repeat(int64_t rounds, Vector operand, Step step) {
  Vector sums[kChains];
  KERNLET_UNROLL
  for (Vector& sum : sums) conceal(sum = operand);
  for (int64_t round = 0; round < rounds; ++round) {
    KERNLET_UNROLL
    for (Vector& sum : sums) {
      conceal(operand);
      sum = step(sum, operand);
    }
  }
  KERNLET_UNROLL
  for (const Vector& sum : sums) operand = operand + sum;
  return operand;
}

int32_t f32_peak(int64_t rounds) {
  return reduce_sum(bits_of(
      repeat(rounds, splat(0.5F), [](F32 sum, F32 x) KERNLET_LAMBDA_INLINE { return fma(x, x, sum); })));
}

int32_t int8_peak(int64_t rounds) {
  return reduce_sum(repeat(rounds, splat(1), [](I32 sum, I32 x) KERNLET_LAMBDA_INLINE {
    return SmallDot::add(sum, SmallDot::prepare(x), x);
  }));
}

int32_t read(const void* data, int64_t bytes) {
  I32 seen = splat(0);
#pragma GCC unroll 4
  for (int64_t offset = 0; offset + 64 <= bytes; offset += 64) {
    prefetch(data, offset + 4096);
    seen = seen | load_words(static_cast<const char*>(data) + offset);
  }
  return reduce_sum(seen);
}

}  // namespace
}  // namespace KERNLET_TARGET

KERNLET_EXPORT_LOOPS(CeilingLoops, 2 * kLanes * kChains, f32_peak, int8_peak, KERNLET_TARGET::read)

}  // namespace kernlet
