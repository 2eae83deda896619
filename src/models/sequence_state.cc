#include "models/sequence_state.h"

#include "core/parallel.h"
#include "kernels/common/views.h"
#include "models/value_range.h"

namespace kernlet {

void SequenceState::step(std::span<SequenceState* const> sequences, std::span<const int32_t> ids,
                         std::span<float> logits) {
  const size_t width = logits.size() / ids.size();
  for (size_t index = 0; index < ids.size(); ++index)
    sequences[index]->run({ids.subspan(index, 1)}, Output::logits, logits.subspan(index * width, width), {});
}

int64_t SequenceState::checked_width(const ModelInfo& info, const Input& input, Output output,
                                     std::span<float> out) const {
  const int64_t tokens = input.tokens(),
                width = output == Output::logits ? info.vocab_size : info.hidden_size;
  require(tokens >= 1, "feed: no tokens; expected at least one");
  if (!input.embeddings.absent()) {
    require_shape("feed", "embeddings", input.embeddings, {tokens, info.hidden_size});
    require(ValueRange(input.embeddings, this_thread()).is_finite(),
            "feed: the embeddings hold a value that is not finite");
  }
  for (const int32_t id : input.ids) {
    require(id >= 0 && id < info.vocab_size, "feed: token id ", id, " is out of range; expected 0 to ",
            info.vocab_size - 1);
  }
  require(tokens <= context() - position(), "feed: the context is full: it holds ", position(), " of ",
          context(), " tokens, and ", tokens, " more do not fit");
  require(std::ssize(out) % width == 0 && std::ssize(out) / width <= tokens, "feed: room for ", out.size(),
          " results; expected ", width, " for each of up to ", tokens, " tokens");
  return width;
}

}  // namespace kernlet
