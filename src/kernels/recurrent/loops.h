#pragma once

#include "kernels/common/dispatch.h"
#include "kernlet/recurrent.h"

namespace kernlet {

// The sums that one tile of the product gives for a row: 64 units of an RNN, or the four gates of 16 of an
// LSTM.
inline constexpr int64_t kGateColumns = 64;

struct GateTile {
  const float* sums;  // [rows][kGateColumns]
  const float* bias;
  float* hidden;
  float* cells;
  int64_t state_stride;
  int64_t rows;
};

struct RecurrentLoops {
  Target target;
  void (*update)(Cell cell, const GateTile& tile);
};

}  // namespace kernlet
