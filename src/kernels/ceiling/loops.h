#pragma once

#include "kernels/common/dispatch.h"

namespace kernlet {

struct CeilingLoops {
  using HasByteDotVariants = void;
  // Each returns a value that depends on all its work, so that none can be optimized away.
  using Peak = int32_t (*)(int64_t rounds);

  Target target;
  int operations_per_round;  // of the f32 loop; the int8 loop does four times as many
  Peak f32_peak;
  Peak int8_peak;
  // As one prefetched stream, and as four: which is faster depends on the CPU.
  int32_t (*reads[2])(const void* data, int64_t bytes);
};

}  // namespace kernlet
