#pragma once

#include "kernels/registry/inputs.h"

namespace kernlet::reference {

// x is rows of `length`. `weight` and `bias` are as large as x, or empty.
Numbers rms_norm(const Numbers& x, size_t length, const Numbers& weight, double eps);
Numbers layer_norm(const Numbers& x, size_t length, const Numbers& weight, const Numbers& bias, double eps);

// All five are as large as each other.
Numbers batch_norm(const Numbers& x, const Numbers& mean, const Numbers& variance, const Numbers& weight,
                   const Numbers& bias, double eps);

}  // namespace kernlet::reference
