#pragma once

#include "kernels/matmul/plan.h"

namespace kernlet {

// One thread's share of the workspace.
struct alignas(64) Scratch {
  // Room for a cache line between panels, which keeps them out of each other's sets.
  std::byte b[kPackedBBytes + kMaxBlockSide * 16];
  std::byte a[kPackedABytes];
  std::byte sums[kSumBytes];
  int32_t row_zeros[kMaxBlockSide];
  uint32_t row_sums[kMaxBlockSide];
  int32_t column_zeros[kMaxBlockSide];
};

// Computes the block of `out` that starts at [row, column], over all of K.
void compute_block(const Problem& problem, const Plan& plan, int64_t row, int64_t column, Scratch& scratch);

}  // namespace kernlet
