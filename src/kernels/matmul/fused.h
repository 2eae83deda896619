#pragma once

// Products that do what follows them in a model while their results are still in the cache.

#include "kernlet/elementwise.h"
#include "kernlet/matmul.h"

namespace kernlet {

// Whether one instruction multiplies and adds bytes. Without it, an exact product takes half as long again as
// one that saturates.
bool has_byte_dot();

// out = float(matmul_integer) * scale + bias, in f32, and rounded after each step. Both broadcast to `out`,
// and the bias may be {}.
void matmul_scaled(const ConstView& a, const RightOperand& b, const ConstView& a_zero_point,
                   const ConstView& b_zero_point, const ConstView& scale, const ConstView& bias,
                   const View& out, Workspace workspace, Executor& executor);

struct ProductChain {
  // The chain's inputs from 1 on, as the product is input 0. Each broadcasts to [all the rows of out, its
  // columns].
  std::span<const ConstView> terms;
  std::span<const ChainStep> steps;
};

// gemm, then a chain in the place of its result, with the bits of the two calls. `out` is dense and f32, and
// b has rows.
void gemm_chain(const ConstView& a, const PackedMatrix& b, const ConstView& c, double alpha, double beta,
                const ProductChain& then, const View& out, Workspace workspace, Executor& executor);

}  // namespace kernlet
