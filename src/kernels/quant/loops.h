#pragma once

#include "kernels/common/dispatch.h"
#include "kernels/common/row.h"
#include "kernels/quant/blocks.h"

namespace kernlet {

struct QuantLoops {
  using HasByteDotVariants = void;
  // A loop is null where the format has no such operation.
  struct ForFormat {
    void (*dequantize)(const void* blocks, Row out, int64_t length);
    // False if a value could not be stored.
    bool (*quantize)(Row x, void* blocks, int64_t length);
    float (*vec_dot)(const void* weights, const void* activations, int64_t blocks);
  };

  Target target;
  const ForFormat* formats;  // by Format
};

}  // namespace kernlet
