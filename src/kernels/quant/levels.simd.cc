#include "kernels/quant/levels.h"

#include "kernels/common/row_access.simd.h"

namespace kernlet {
namespace KERNLET_TARGET {
namespace {

LevelLoops::Reach find_reach(const float* x, int64_t count) {
  // Two of each, since a maximum takes two cycles on some cores.
  I32 below[2] = {}, above[2] = {};
  const auto include = [&](int which, F32 values) KERNLET_LAMBDA_INLINE {
    above[which] = max(above[which], bits_of(values));
    below[which] = max(below[which], bits_of(-values));
  };
  int64_t first = 0;
  for (; first + 2 * kLanes <= count; first += 2 * kLanes) {
    include(0, load(x + first));
    include(1, load(x + first + kLanes));
  }
  for (; first < count; first += kLanes) include(0, load(x + first, lanes_left(first, count)));
  return {reduce_max(max(below[0], below[1])), reduce_max(max(above[0], above[1]))};
}

void round_to_levels(const float* x, uint8_t* levels, int64_t count, LevelGrid grid) {
  const int32_t zero = grid.zero;
  const F32 scale = splat(grid.scale), lowest = to_f32(splat(-zero)), highest = to_f32(splat(255 - zero));
  for_each_vector(count, [&](int64_t first, int lanes) KERNLET_LAMBDA_INLINE {
    // A reciprocal would round some the other way.
    const F32 steps = DenseAccess::read(dense_row(x), first, lanes) / scale;
    const I32 bytes = shift_right_signed((round_to_int(min(max(steps, lowest), highest)) + zero) << 24, 24);
    if (lanes == kLanes) return store_i8(levels + first, bytes);
    uint8_t last[kLanes];
    store_i8(last, bytes);
    __builtin_memcpy(levels + first, last, lanes);
  });
}

}  // namespace
}  // namespace KERNLET_TARGET

KERNLET_EXPORT_LOOPS(LevelLoops, find_reach, round_to_levels)

}  // namespace kernlet
