#include "models/diffusion/policy.h"

#include <random>

#include "core/float_mode.h"
#include "models/policy_values.h"

namespace kernlet {
namespace {

void deliver(const char* operation, std::span<const float> result, std::span<float> out) {
  require_finite_result(operation, result);
  std::copy(result.begin(), result.end(), out.begin());
}

}  // namespace

DiffusionState::DiffusionState(DiffusionParts parts, Executor& executor)
    : parts_(std::move(parts)),
      encoder_(*parts_.backend, std::move(parts_.features), parts_.encoder_input, executor),
      denoiser_(*parts_.backend, std::move(parts_.unet), parts_.schedule, parts_.info.horizon),
      random_(std::random_device()()),
      history_(parts_.info.condition_size),
      next_history_(history_.size()),
      actions_(parts_.info.action_steps * parts_.info.action_size) {
  // One run makes the back end's scratch, and touches every page before the loop does.
  denoiser_.denoise(std::vector<float>(parts_.info.horizon * parts_.info.action_size), 0, history_);
}

void DiffusionState::plan(const DiffusionOptions& options) {
  const int64_t size = parts_.info.action_size;
  Random random = random_;
  const std::span<const float> chunk =
      denoiser_.sample(next_history_, options, random).subspan((parts_.info.observation_steps - 1) * size);
  for (int64_t index = 0; index < std::ssize(actions_); ++index)
    actions_[index] = parts_.to_raw_action.apply(index % size, chunk[index]);
  require_finite_result("act", actions_);
  random_ = random;
  queued_ = parts_.info.action_steps;
}

void DiffusionState::act(std::span<const Observed> observation, std::span<float> action,
                         const DiffusionOptions& options) {
  const DiffusionInfo& info = parts_.info;
  require_size("act", "the result", action, info.action_size);
  denoiser_.check("act", options);
  encoder_.check(observation);

  // An observation is encoded once, as it comes, and only if it will still be in the history at the next
  // plan.
  if (queued_ < info.observation_steps) {
    const int64_t width = encoder_.width();
    const std::span<float> newest = std::span(next_history_).last(width);
    encoder_.encode(observation, newest);
    require_finite_result("act", newest);
    // The first of an episode stands for those before it.
    for (int64_t at = 0; at + width < info.condition_size; at += width)
      std::copy_n(has_history_ ? &history_[at + width] : newest.data(), width, &next_history_[at]);
    if (queued_ == 0) plan(options);
    history_.swap(next_history_);
    has_history_ = true;
  }
  std::copy_n(&actions_[(info.action_steps - queued_--) * info.action_size], info.action_size,
              action.begin());
}

DiffusionPolicy::DiffusionPolicy(DiffusionPolicy&&) noexcept = default;
DiffusionPolicy& DiffusionPolicy::operator=(DiffusionPolicy&&) noexcept = default;
DiffusionPolicy::~DiffusionPolicy() = default;

const DiffusionInfo& DiffusionPolicy::info() const { return state_->parts_.info; }

void DiffusionPolicy::denoise(std::span<const float> x, int64_t timestep, std::span<const float> condition,
                              std::span<float> out) {
  const auto claim = state_->exclusive_.claim();
  require_finite("denoise", "condition", condition, info().condition_size);
  require_size("denoise", "the result", out, info().horizon * info().action_size);
  deliver("denoise", state_->denoiser_.denoise(x, timestep, condition), out);
}

void DiffusionPolicy::sample(std::span<const float> condition, std::span<float> out,
                             const DiffusionOptions& options, std::optional<uint64_t> seed) {
  const auto claim = state_->exclusive_.claim();
  require_finite("sample", "condition", condition, info().condition_size);
  require_size("sample", "the result", out, info().horizon * info().action_size);
  state_->denoiser_.check("sample", options);
  const DefaultFloatMode mode;
  Random random = seed ? Random(*seed) : state_->random_;
  deliver("sample", state_->denoiser_.sample(condition, options, random), out);
  state_->random_ = random;
}

void DiffusionPolicy::act(std::span<const Observed> observation, std::span<float> action,
                          const DiffusionOptions& options) {
  const auto claim = state_->exclusive_.claim();
  const DefaultFloatMode mode;
  state_->act(observation, action, options);
}

int64_t DiffusionPolicy::queued_actions() const { return state_->queued_; }

void DiffusionPolicy::reset(std::optional<uint64_t> seed) {
  const auto claim = state_->exclusive_.claim();
  if (seed) state_->random_ = Random(*seed);
  state_->has_history_ = false;
  state_->queued_ = 0;
}

}  // namespace kernlet
