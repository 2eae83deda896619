#pragma once

#include "kernels/registry/inputs.h"

namespace kernlet::reference {

// `d` and `gate` may be empty.
struct Scan {
  size_t channels;
  Numbers u, delta, a, b, c, d, gate, state;
};

// The outputs, and after them the last state.
Numbers selective_scan(Scan scan);

}  // namespace kernlet::reference
