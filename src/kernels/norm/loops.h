#pragma once

#include "kernels/common/dispatch.h"
#include "kernels/common/row.h"

namespace kernlet {

enum class NormKind : uint8_t { rms, layer };

struct RowNorm {
  NormKind kind;
  float eps;
  Row weight;
  Row bias;
};

struct NormLoops {
  Target target;
  void (*normalize)(const RowNorm& norm, Row x, Row out, int64_t length);
  void (*softmax)(Row x, Row out, int64_t length);
};

}  // namespace kernlet
