#pragma once

#include "kernels/registry/inputs.h"

namespace kernlet::reference {

// x is rows as long as `weight`.
Numbers rms_norm(const Numbers& x, const Numbers& weight, double eps);
// `bias` may be empty.
Numbers layer_norm(const Numbers& x, const Numbers& weight, const Numbers& bias, double eps);

Numbers softmax(const Numbers& x, size_t length);

}  // namespace kernlet::reference
