#pragma once

#include "kernlet/scan.h"

namespace kernlet {

struct ScanOperands {
  ConstView u, delta, a, b, c, d;
  // With this, [tokens, channels], delta goes through softplus first and the result is times silu(gate).
  ConstView gate;
  View state, out;
};

// selective_scan() with the steps around it in a Mamba layer. Shapes are not checked.
void gated_scan(const ScanOperands& operands, Executor& executor);

void check_selective_scan(const ConstView& u, const ConstView& delta, const ConstView& a, const ConstView& b,
                          const ConstView& c, const ConstView& d, const View& state, const View& out);

}  // namespace kernlet
