#pragma once

#include "kernels/registry/inputs.h"

namespace kernlet::reference {

// alpha * a @ b + beta * c, for row-major a [m, k], b [k, n] and c [m, n], which may be empty.
Numbers gemm(const Numbers& a, const Numbers& b, const Numbers& c, int64_t m, int64_t n, double alpha,
             double beta);

// (a - a_zero) @ (b - b_zero) modulo 2^32, with a zero point for each row of a and each column of b.
Numbers matmul_integer(const Numbers& a, const Numbers& b, const Numbers& a_zero, const Numbers& b_zero);

// sums * scales + biases, rounded to f32 at each step.
Numbers scale_sums(Numbers sums, const Numbers& scales, const Numbers& biases);

}  // namespace kernlet::reference
