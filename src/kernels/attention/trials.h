#pragma once

#include "kernels/registry/inputs.h"
#include "kernlet/attention.h"

namespace kernlet {

struct AttentionCall {
  View q, k, v;
  AttentionOptions options;
  View out;
};

AttentionCall draw_attention(Inputs& inputs);

}  // namespace kernlet
