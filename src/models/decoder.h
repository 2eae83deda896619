#pragma once

// The one transformer decoder. A family is a choice of these fields and of which weights exist.

#include <vector>

#include "core/arena.h"
#include "kernels/norm/loops.h"
#include "kernlet/elementwise.h"
#include "kernlet/rope.h"
#include "models/sequence_state.h"

namespace kernlet {

// An empty vector, or weights with no rows, is a part that the family lacks.
struct Dense {
  Weights weights;
  std::vector<float> bias;
};

struct Norm {
  std::vector<float> weight;
  std::vector<float> bias;
};

struct DecoderLayer {
  Norm attention_norm;
  Dense query, key, value;
  Norm query_norm, key_norm;  // of each head
  Dense output;
  Norm ffn_norm;
  Dense gate, up, down;

  std::optional<int64_t> window;
  bool rotates = true;
};

struct Decoder : Network {
  int64_t heads = 0;
  int64_t kv_heads = 0;
  int64_t head_dim = 0;
  int64_t ffn = 0;
  NormKind norm = NormKind::rms;
  float eps = 0;
  Activation activation = Activation::silu;
  RopePairing pairing = RopePairing::halves;
  std::vector<double> rope_frequencies;

  Arena arena;  // holds the weights below
  Weights embedding;
  Weights positions;  // learned, in place of RoPE
  std::vector<DecoderLayer> layers;
  Norm final_norm;
  Weights head;

  std::unique_ptr<SequenceState> start(const SessionOptions& options, Executor& executor) const override;
};

}  // namespace kernlet
