#include "kernlet/language_model.h"

#include "models/sequence_state.h"

namespace kernlet {

Session::Session(std::unique_ptr<SequenceState> state) : state_(std::move(state)) {}
Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

void Session::feed(std::span<const int32_t> ids, std::span<float> logits, const Progress& progress) {
  state_->run({ids}, SequenceState::Output::logits, logits, progress);
}

void Session::hidden(std::span<const int32_t> ids, std::span<float> states, const Progress& progress) {
  state_->run({ids}, SequenceState::Output::hidden, states, progress);
}

void Session::hidden(const ConstView& embeddings, std::span<float> states, const Progress& progress) {
  state_->run({{}, embeddings}, SequenceState::Output::hidden, states, progress);
}

int64_t Session::context() const { return state_->context(); }
int64_t Session::position() const { return state_->position(); }
void Session::rewind(int64_t position) { state_->rewind(position); }

const ModelInfo& LanguageModel::info() const { return network_->info; }

Session LanguageModel::session(const SessionOptions& options, Executor& executor) const {
  return Session(network_->start(options, executor));
}

}  // namespace kernlet
