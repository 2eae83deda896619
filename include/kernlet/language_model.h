#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "kernlet/attention.h"
#include "kernlet/device.h"
#include "kernlet/error.h"
#include "kernlet/linear.h"

namespace kernlet {

/// Called now and then on the calling thread with the share of the work done, from 0 to 1. Throwing
/// from it cancels the work.
using Progress = std::function<void(double done)>;

struct ModelOptions {
  /// Converts the matrices at load; by default each keeps its stored format. With q4_0, the embedding
  /// table and the output head, which suffer most from it, become q8_0.
  std::optional<Format> weights;
  Precision precision = Precision::exact;
  Progress progress;
  /// CUDA runs Mamba alone. It keeps bf16, and widens every other format to f32.
  Device device = Device::cpu;
};

struct ModelInfo {
  std::string family;
  int64_t vocab_size = 0;
  int64_t hidden_size = 0;
  int64_t layers = 0;
  /// The largest int64_t for Mamba, which has no such length.
  int64_t trained_context = 0;
  int64_t weight_bytes = 0;
};

struct SessionOptions {
  /// The most tokens that the session can hold: by default 4096, or the trained length if less. Mamba
  /// takes the same memory at any length, so it has no limit by default, and no use for `kv`.
  std::optional<int64_t> context;
  KvType kv = KvType::f16;
};

struct Network;
class SequenceState;

/// One sequence. It allocates when created, and again only if its executor grows wider. It keeps
/// its model alive. It serves one call at a time: a second, from another thread or from `progress`, throws. A
/// call that throws leaves it as it was.
class KERNLET_API Session {
 public:
  Session(Session&&) noexcept;
  Session& operator=(Session&&) noexcept;
  ~Session();

  /// Appends `ids`. `logits` receives [n, vocab_size] for the last n of them, where its size sets n.
  void feed(std::span<const int32_t> ids, std::span<float> logits, const Progress& progress = {});

  /// The same, giving the final hidden states, [n, hidden_size], in place of logits.
  void hidden(std::span<const int32_t> ids, std::span<float> states, const Progress& progress = {});
  /// The same from embeddings, [tokens, hidden_size], in place of ids.
  void hidden(const ConstView& embeddings, std::span<float> states, const Progress& progress = {});

  int64_t context() const;
  /// Any thread may ask, even during a call, which counts only once it has returned.
  int64_t position() const;
  /// Forgets the tokens from `position` on. Mamba can forget all of them or none.
  void rewind(int64_t position);
  void reset() { rewind(0); }

 private:
  friend class LanguageModel;
  explicit Session(std::unique_ptr<SequenceState> state);

  std::unique_ptr<SequenceState> state_;
};

/// Immutable weights. Copies share them, and any number of threads may run sessions of one model.
class KERNLET_API LanguageModel {
 public:
  /// `source` is a GGUF file, or a Hugging Face folder with config.json and safetensors.
  explicit LanguageModel(const std::filesystem::path& source, const ModelOptions& options = {},
                         Executor& executor = default_executor());

  const ModelInfo& info() const;
  /// The executor must outlive the session.
  Session session(const SessionOptions& options = {}, Executor& executor = default_executor()) const;

  /// Appends ids[i] to sessions[i], which are up to 1024 different sessions of this model. They share each
  /// read of the weights, on the first one's executor, except in Mamba. `logits` receives [sessions,
  /// vocab_size], with the bits that feed() gives. It allocates nothing. If it throws, no session has
  /// changed.
  void step(std::span<Session* const> sessions, std::span<const int32_t> ids, std::span<float> logits) const;

 private:
  std::shared_ptr<const Network> network_;
};

}  // namespace kernlet
