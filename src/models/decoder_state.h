#pragma once

#include "models/experts.h"

namespace kernlet {

class DecoderState final : public SequenceState {
 public:
  DecoderState(std::shared_ptr<const Decoder> decoder, const SessionOptions& options, Executor& executor);

  void run(const Input& input, Output output, std::span<float> out, const Progress& progress) override;
  void step(std::span<SequenceState* const> sequences, std::span<const int32_t> ids,
            std::span<float> logits) override;

  const Network& network() const override { return model_; }
  int64_t context() const override { return caches_.front().shape().capacity; }
  int64_t position() const override { return caches_.front().length(); }
  void rewind(int64_t position) override;

 private:
  // Whose tokens a batch's rows are: one of each, or all this sequence's own if there are none.
  using Owners = std::span<SequenceState* const>;

  void fit_workspace();
  RowNorm row_norm(const Norm& norm) const;

  void embed(const Input& input, int64_t first, int64_t count, Owners owners);
  void attend(int64_t index, int64_t count, Range needed, Owners owners);
  void mix(int64_t index, Range appended, Range needed, DecoderState& owner, Executor& executor) const;
  void feed_forward(const DecoderLayer& layer, Range tokens);
  void add_to_residual(const ConstView& x, const Dense& dense, const Norm& post_norm, Range tokens);
  void emit(Output output, Range tokens, float* out);

  std::shared_ptr<const Decoder> decoder_;
  const Decoder& model_;
  Executor& executor_;
  std::vector<KvCache> caches_;
  int64_t batch_;

  Arena arena_;
  TokenRows residual_, update_, queries_, keys_, values_, mixed_, inner_;
  std::optional<ExpertMixer> experts_;
  std::span<float> rope_tables_, window_rope_tables_;
  std::span<int32_t> position_ids_;
  Workspace workspace_;
  int workspace_threads_ = 0;
};

}  // namespace kernlet
