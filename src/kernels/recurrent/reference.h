#pragma once

#include "kernels/registry/inputs.h"
#include "kernlet/recurrent.h"

namespace kernlet::reference {

struct RecurrentLayer {
  Cell cell;
  size_t inputs;
  size_t hidden;
  Numbers input_weight, hidden_weight, bias;
};

// The hidden state after each step. x is [steps, batch, inputs], and the states are [batch, hidden].
Numbers recur(const RecurrentLayer& layer, const Numbers& x, Numbers hidden, Numbers cells);

}  // namespace kernlet::reference
