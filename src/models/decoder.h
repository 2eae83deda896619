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

struct FeedForward {
  Dense gate, up, down;
};

struct DecoderLayer {
  Norm attention_norm;
  Dense query, key, value;
  Norm query_norm, key_norm;  // as long as a head, or as all of them
  Dense output;
  Norm attention_post_norm;
  Norm ffn_norm;
  FeedForward ffn;
  Norm ffn_post_norm;
  Weights router;  // with `experts`, in place of `ffn`
  std::vector<FeedForward> experts;

  std::optional<int64_t> window;
  bool rotates = true;
};

struct Decoder : Network {
  int64_t heads = 0;
  int64_t kv_heads = 0;
  int64_t head_dim = 0;
  int64_t ffn = 0;  // of one expert, if there are any
  int64_t experts = 0;
  int64_t experts_used = 0;
  bool normalizes_experts = false;  // the chosen ones' weights add up to 1
  float embedding_scale = 1;
  std::optional<float> attention_scale;
  NormKind norm = NormKind::rms;
  float eps = 0;
  Precision precision = Precision::exact;
  Activation activation = Activation::silu;
  RopePairing pairing = RopePairing::halves;
  std::vector<double> rope_frequencies;
  std::vector<double> window_rope_frequencies;  // if layers with a window have their own

  Arena arena;  // holds the weights below
  Weights embedding;
  Weights positions;  // learned, in place of RoPE
  std::vector<DecoderLayer> layers;
  Norm final_norm;
  Weights head;

  std::unique_ptr<SequenceState> start(const SessionOptions& options, Executor& executor) const override;
};

}  // namespace kernlet
