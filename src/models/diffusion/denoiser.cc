#include "models/diffusion/denoiser.h"

#include <numbers>

#include "core/arithmetic.h"
#include "models/policy_values.h"

namespace kernlet {

Denoiser::Denoiser(Backend& backend, UnetWeights weights, const ScheduleSettings& settings, int64_t horizon)
    : backend_(backend),
      schedule_(settings),
      x_(backend.allocate(horizon, weights.out.outputs)),
      clean_(backend.allocate(horizon, x_.columns)),
      noise_(backend.allocate(horizon, x_.columns)),
      host_(horizon * x_.columns),
      unet_(backend, std::move(weights), horizon, settings.train_steps) {}

std::span<const float> Denoiser::denoise(std::span<const float> x, int64_t timestep,
                                         std::span<const float> condition) {
  require_finite("denoise", "x", x, std::ssize(host_));
  require(timestep >= 0 && timestep < schedule_.settings().train_steps, "denoise: timestep is ", timestep,
          "; expected 0 to ", schedule_.settings().train_steps - 1);
  backend_.upload_floats(x, x_);
  unet_.prepare(condition, {&timestep, 1});
  backend_.download(unet_.run(x_, 0), host_);
  return host_;
}

void Denoiser::check(const char* operation, const DiffusionOptions& options) const {
  const int64_t steps = options.steps.value_or(schedule_.settings().steps),
                most = schedule_.settings().train_steps;
  require(steps >= 1 && steps <= most, operation, ": ", steps, " steps; expected 1 to ", most,
          ", as in training");
  if (!options.noise.empty()) require_finite(operation, "noise", options.noise, std::ssize(host_));
  if (!options.step_noise.empty())
    require_finite(operation, "step_noise", options.step_noise, steps * std::ssize(host_));
}

void Denoiser::upload_noise(std::span<const float> given, int64_t index, Random& random, const Buffer& to) {
  if (!given.empty()) return backend_.upload_floats(given.subspan(index * host_.size()), to);
  for (float& value : host_) {
    const double radius = std::sqrt(-2 * std::log(1 - random.uniform()));
    value = static_cast<float>(radius * exact::sin_cos(2 * std::numbers::pi * random.uniform()).cos);
  }
  backend_.upload_floats(host_, to);
}

std::span<const float> Denoiser::sample(std::span<const float> condition, const DiffusionOptions& options,
                                        Random& random) {
  const ScheduleSettings& settings = schedule_.settings();
  const int64_t steps = options.steps.value_or(settings.steps);
  upload_noise(options.noise, 0, random, x_);
  for (int64_t first = 0; first < steps; first += Unet::kMaxPrepared) {
    const int64_t count = smaller(Unet::kMaxPrepared, steps - first);
    int64_t timesteps[Unet::kMaxPrepared];
    for (int64_t index = 0; index < count; ++index)
      timesteps[index] = schedule_.timestep(first + index, steps);
    unet_.prepare(condition, std::span(timesteps).first(count));
    for (int64_t index = 0; index < count; ++index) {
      const StepFactors step =
          schedule_.factors(options.scheduler.value_or(settings.scheduler), first + index, steps);
      const Buffer predicted = unet_.run(x_, index);
      backend_.combine({{step.clean_of_x, x_}, {step.clean_of_p, predicted}}, settings.limit, clean_);
      if (step.of_noise != 0) upload_noise(options.step_noise, first + index, random, noise_);
      // The prediction is a term even with a factor of 0, so that an infinity shows despite the clipping.
      backend_.combine(
          {{step.of_clean, clean_}, {step.of_x, x_}, {step.of_p, predicted}, {step.of_noise, noise_}},
          kNoLimit, x_);
    }
  }
  backend_.download(x_, host_);
  return host_;
}

}  // namespace kernlet
