#pragma once

#include "core/arithmetic.h"
#include "kernels/common/dispatch.h"
#include "kernels/common/row.h"
#include "kernlet/scan.h"

namespace kernlet {

// The most values of the state, n by whole vectors of channels, that a block may have.
inline constexpr int64_t kMaxScanBlock = kMaxScanState * kLanes;

// A step keeps three floats for each channel, and so 24 KB of L1.
inline constexpr int64_t kMaxStepChannels = 2048;

// Some channels, for all the tokens. `state`, `gate` and `d` may be absent.
struct ScanBlock {
  Matrix u, delta, a, b, c, state, gate, out;
  Row d;
  int64_t tokens, channels, state_size;
};

struct ScanLoops {
  Target target;
  void (*scan)(const ScanBlock& block);
  // The same bits for one token, up to kMaxStepChannels, and an `a` and a state in dense rows of f32.
  void (*step)(const ScanBlock& block);
};

}  // namespace kernlet
