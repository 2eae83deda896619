#include "kernels/ceiling/loops.h"

#include "simd/dot.h"

namespace kernlet {
namespace KERNLET_TARGET {
namespace {

// Independent sums, enough to hide the latency of any of these instructions.
constexpr int kChains = kVectorRegisters >= 32 ? 16 : kVectorRegisters - 2;

template <class V, class Step>
KERNLET_INLINE V repeat(int64_t rounds, V operand, Step step) {
  V sums[kChains];
  KERNLET_UNROLL
  for (V& sum : sums) conceal(sum = operand);
  for (int64_t round = 0; round < rounds; ++round) {
    KERNLET_UNROLL
    for (V& sum : sums) {
      conceal(operand);
      sum = step(sum, operand);
    }
  }
  KERNLET_UNROLL
  for (const V& sum : sums) operand = operand + sum;
  return operand;
}

int32_t f32_peak(int64_t rounds) {
  return reduce_sum(bits_of(
      repeat(rounds, splat(0.5F), [](F32 sum, F32 x) KERNLET_LAMBDA_INLINE { return fma(x, x, sum); })));
}

int32_t int8_peak(int64_t rounds) {
#if defined(KERNLET_HAS_PAIR_DOT)
  // Each does the work of two.
  return reduce_sum(repeat(rounds / 2, splat(1), [](I32 sum, I32 x) KERNLET_LAMBDA_INLINE {
    KERNLET_BY_PARTS(I32, native::dot_pairs(sum.part[p], x.part[p], x.part[p]));
  }));
#else
  return reduce_sum(repeat(rounds, splat(1), [](I32 sum, I32 x) KERNLET_LAMBDA_INLINE {
    return SmallDot::add(sum, SmallDot::prepare(x), x);
  }));
#endif
}

template <int kStreams>
int32_t read(const void* data, int64_t bytes) {
  I32 seen[kStreams] = {};
  const int64_t run = bytes / kStreams;
  for (int64_t offset = 0; offset + 64 <= run; offset += 64) {
    if constexpr (kStreams == 1) prefetch(data, offset + 4096);
    KERNLET_UNROLL
    for (int stream = 0; stream < kStreams; ++stream)
      seen[stream] = seen[stream] | load_words(static_cast<const char*>(data) + stream * run + offset);
  }
  KERNLET_UNROLL
  for (int stream = 1; stream < kStreams; ++stream) seen[0] = seen[0] | seen[stream];
  return reduce_sum(seen[0]);
}

}  // namespace
}  // namespace KERNLET_TARGET

KERNLET_EXPORT_LOOPS(CeilingLoops, 2 * kLanes * kChains, f32_peak, int8_peak,
                     {KERNLET_TARGET::read<1>, KERNLET_TARGET::read<4>})

}  // namespace kernlet
