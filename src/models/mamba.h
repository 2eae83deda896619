#pragma once

#include "backends/backend.h"
#include "core/arena.h"
#include "models/sequence_state.h"

namespace kernlet {

struct MambaLayer {
  RmsNorm norm;
  DeviceMatrix in, x, delta, out;
  Buffer in_bias, delta_bias, out_bias;
  Buffer taps, conv_bias;  // [conv_width, inner] and one row
  Buffer a, d;             // [state_size, inner] and one row
};

struct Mamba : Network {
  int64_t inner = 0;
  int64_t state_size = 0;
  int64_t conv_width = 0;
  int64_t delta_rank = 0;

  Arena arena;  // holds the matrices, as they were packed on the host
  std::unique_ptr<Backend> backend;
  DeviceMatrix embedding, head;
  std::vector<MambaLayer> layers;
  RmsNorm final_norm;

  std::unique_ptr<SequenceState> start(const SessionOptions& options, Executor& executor) const override;
};

}  // namespace kernlet
