#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "kernlet/export.h"

namespace kernlet {

struct SamplingOptions {
  /// 0 takes the likeliest token.
  float temperature = 0;
  /// Keeps the k likeliest tokens, and then the fewest of those whose share of them reaches p.
  std::optional<int64_t> top_k;
  std::optional<float> top_p;
  uint64_t seed = 0;
};

/// Picks tokens from logits, on the calling thread and without allocating. Among equal logits the lower id
/// ranks first.
class KERNLET_API Sampler {
 public:
  Sampler(int64_t vocab_size, const SamplingOptions& options);

  /// Throws if a logit is NaN or +infinity, or if all are -infinity.
  int32_t sample(std::span<const float> logits);

 private:
  int64_t vocabulary_;
  SamplingOptions options_;
  uint64_t draws_ = 0;
  std::vector<float> weights_;
  std::vector<int32_t> ids_;
};

}  // namespace kernlet
