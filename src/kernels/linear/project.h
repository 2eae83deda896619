#pragma once

// linear() in the general form that a decoder uses: several products of one input, with the steps
// before and after them folded in. The bits are those of the separate kernels.

#include "kernels/linear/loops.h"
#include "kernels/norm/loops.h"
#include "kernlet/linear.h"

namespace kernlet {

struct Projection {
  const Weights& weights;
  Row bias;
  View out;
  Epilogue epilogue = Epilogue::store;
  Activation activation = Activation::silu;
};

inline constexpr int kMaxProjections = 3;

// A few tokens are bound by memory, and 16 cores saturate any socket's.
inline constexpr int64_t kMaxStreamTeam = 16;
inline constexpr int64_t kStreamBytesPerCycle = 8;

// On Zen 4, prefetch instructions cost one token up to a third of the bandwidth. More tokens gain from them.
bool prefetches(Format format, int64_t tokens);

int64_t project_workspace_bytes(std::span<const Format> formats, int64_t columns, int64_t tokens,
                                int threads);

// Runs every projection of x, [tokens, columns], in one dispatch, after `norm` if that is not null.
// Epilogue::gate is for the second of two projections with one `out`. Shapes are not checked.
void project(const ConstView& x, const RowNorm* norm, std::span<const Projection> projections,
             Precision precision, Workspace workspace, Executor& executor);

}  // namespace kernlet
