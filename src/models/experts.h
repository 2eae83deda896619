#pragma once

#include "models/decoder_parts.h"

namespace kernlet {

// The feed-forward block of a mixture of experts. A batch's tokens are grouped by expert, so an expert's
// weights are read once, or not at all if no token chose it.
class ExpertMixer {
 public:
  ExpertMixer(const Decoder& model, int64_t batch, Arena& arena);

  // Adds the block's output to `residual`. A token's experts are added in the order of their numbers, so
  // that its bits do not depend on the batch.
  void run(const DecoderLayer& layer, const View& residual, Workspace workspace, Executor& executor);

 private:
  void route(int64_t token);

  const Decoder& model_;
  int64_t batch_;
  TokenRows normalized_, scores_, gathered_, inner_;
  std::span<int32_t> ranking_;
  // How many tokens chose each expert; then, as [expert][batch], which ones and with what weight.
  std::span<int32_t> counts_, members_;
  std::span<float> weights_;
};

}  // namespace kernlet
