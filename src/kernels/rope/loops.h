#pragma once

#include "kernels/common/dispatch.h"
#include "kernels/common/row.h"

namespace kernlet {

struct RopeLoops {
  // `table` is one position's row from fill_rope_table().
  using Loop = void (*)(const float* table, Row x, Row out, int64_t dim);

  Target target;
  Loop rotate[2];  // by RopePairing
};

}  // namespace kernlet
