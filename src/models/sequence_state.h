#pragma once

// What a Session and a LanguageModel hold, whatever the kind of model.

#include "core/exclusive.h"
#include "kernlet/language_model.h"

namespace kernlet {

// Enough that reading and decoding the weights is under 2% of a batch, few enough that its buffers
// stay in L3, and a multiple of every tile's tokens.
inline constexpr int64_t kBatchTokens = 264;

inline constexpr int64_t kMaxSteppedSessions = 1024;

struct Network;

// One sequence's state and buffers, and the forward pass over them.
class SequenceState {
 public:
  // One of the two is given.
  struct Input {
    std::span<const int32_t> ids;
    ConstView embeddings = {};

    int64_t tokens() const { return embeddings.rank() > 0 ? embeddings.shape[0] : std::ssize(ids); }
  };
  enum class Output : uint8_t { logits, hidden };

  SequenceState() = default;
  SequenceState(const SequenceState&) = delete;
  SequenceState& operator=(const SequenceState&) = delete;
  virtual ~SequenceState() = default;

  // Appends the input, and fills `out` for as many of its last tokens as that has room for.
  virtual void run(const Input& input, Output output, std::span<float> out, const Progress& progress) = 0;

  // Appends one token to each of `sequences`, which are of this one's model, and gives their logits. Their
  // arguments have been checked.
  virtual void step(std::span<SequenceState* const> sequences, std::span<const int32_t> ids,
                    std::span<float> logits);

  virtual const Network& network() const = 0;
  virtual int64_t context() const = 0;
  virtual int64_t position() const = 0;
  virtual void rewind(int64_t position) = 0;

  // Checks run()'s arguments, and gives how many results a token has.
  int64_t checked_width(const ModelInfo& info, const Input& input, Output output, std::span<float> out) const;

  Exclusive exclusive{"session"};
  // As the last call left it, for any thread to read during the next.
  std::atomic<int64_t> settled_position = 0;
};

// Immutable weights.
struct Network : std::enable_shared_from_this<Network> {
  ModelInfo info;

  virtual ~Network() = default;
  virtual std::unique_ptr<SequenceState> start(const SessionOptions& options, Executor& executor) const = 0;
};

}  // namespace kernlet
