#include "kernlet/language_model.h"

#include <algorithm>

#include "core/require.h"
#include "models/sequence_state.h"

namespace kernlet {
namespace {

template <class Body>
void change(SequenceState& state, const Body& body) {
  const auto claim = state.exclusive.claim();
  body();
  state.settled_position = state.position();
}

}  // namespace

Session::Session(std::unique_ptr<SequenceState> state) : state_(std::move(state)) {}
Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

void Session::feed(std::span<const int32_t> ids, std::span<float> logits, const Progress& progress) {
  change(*state_, [&] { state_->run({ids}, SequenceState::Output::logits, logits, progress); });
}

void Session::hidden(std::span<const int32_t> ids, std::span<float> states, const Progress& progress) {
  change(*state_, [&] { state_->run({ids}, SequenceState::Output::hidden, states, progress); });
}

void Session::hidden(const ConstView& embeddings, std::span<float> states, const Progress& progress) {
  change(*state_, [&] { state_->run({{}, embeddings}, SequenceState::Output::hidden, states, progress); });
}

int64_t Session::context() const { return state_->context(); }
int64_t Session::position() const { return state_->settled_position; }

void Session::rewind(int64_t position) {
  change(*state_, [&] { state_->rewind(position); });
}

const ModelInfo& LanguageModel::info() const { return network_->info; }

Session LanguageModel::session(const SessionOptions& options, Executor& executor) const {
  return Session(network_->start(options, executor));
}

void LanguageModel::step(std::span<Session* const> sessions, std::span<const int32_t> ids,
                         std::span<float> logits) const {
  const int64_t count = std::ssize(sessions);
  require(count >= 1 && count <= kMaxSteppedSessions, "step: ", count, " sessions; expected 1 to ",
          kMaxSteppedSessions);
  require(std::ssize(ids) == count, "step: ", ids.size(), " ids; expected one for each of ", count,
          " sessions");
  require(std::ssize(logits) == count * info().vocab_size, "step: room for ", logits.size(),
          " logits; expected ", count * info().vocab_size);
  SequenceState* states[kMaxSteppedSessions];
  Exclusive::Claim claims[kMaxSteppedSessions];
  for (int64_t index = 0; index < count; ++index) {
    SequenceState* state = states[index] =
        sessions[index] != nullptr ? sessions[index]->state_.get() : nullptr;
    if (state == nullptr || &state->network() != network_.get())
      fail("step: session ", index, " is not one of this model's");
    require(std::find(states, states + index, state) == states + index, "step: session ", index,
            " is given twice");
    claims[index] = state->exclusive.claim();
    require(state->position() < state->context(), "step: session ", index, "'s context is full at ",
            state->context(), " tokens");
    state->checked_width(info(), {ids.subspan(index, 1)}, SequenceState::Output::logits, {});
  }
  states[0]->step({states, sessions.size()}, ids, logits);
  for (SequenceState* state : std::span(states, count)) state->settled_position = state->position();
}

}  // namespace kernlet
