#pragma once

#include "kernels/common/dispatch.h"
#include "kernels/common/row.h"

namespace kernlet {

struct ElementwiseLoops {
  // A unary loop ignores b.
  using Loop = void (*)(Row a, Row b, Row out, int64_t length);

  Target target;
  Loop cast, exp, log, sigmoid, add;
  Loop activation[3];  // by Activation
  Loop gated[3];
};

}  // namespace kernlet
