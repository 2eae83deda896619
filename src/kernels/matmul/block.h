#pragma once

#include "kernels/matmul/plan.h"

namespace kernlet {

// One thread's share of the workspace.
struct alignas(64) Scratch {
  // With a cache line between panels, which keeps them out of each other's sets. The narrowest has 4 columns.
  std::byte b[kPackedBBytes + kMaxBlockSide / 4 * 64];
  std::byte a[kPackedABytes];
  std::byte sums[kSumBytes];
  int32_t row_zeros[kMaxBlockSide];
  uint32_t row_sums[kMaxBlockSide];
  int32_t column_zeros[kMaxBlockSide];
};

// Computes the block of `out` that starts at [row, column], over all of K.
void compute_block(const Problem& problem, const Plan& plan, int64_t row, int64_t column, Scratch& scratch);

}  // namespace kernlet
