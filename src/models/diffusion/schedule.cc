#include "models/diffusion/schedule.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/exact_math.h"
#include "core/require.h"

namespace kernlet {
namespace {

double beta_at(const ScheduleSettings& settings, int64_t step) {
  if (settings.betas == BetaSchedule::cosine) {
    const auto signal = [&](int64_t at) {
      const double time = static_cast<double>(at) / static_cast<double>(settings.train_steps),
                   root = exact::sin_cos((time + 0.008) / 1.008 * std::numbers::pi / 2).cos;
      return root * root;
    };
    return std::min(1 - signal(step + 1) / signal(step), 0.999);
  }
  const double share =
      static_cast<double>(step) / static_cast<double>(std::max<int64_t>(1, settings.train_steps - 1));
  if (settings.betas == BetaSchedule::linear)
    return std::lerp(settings.first_beta, settings.last_beta, share);
  const double root = std::lerp(std::sqrt(settings.first_beta), std::sqrt(settings.last_beta), share);
  return root * root;
}

}  // namespace

// The roundings to f32 here and below are those of diffusers. Near timestep 0 they show in the fourth digit.
NoiseSchedule::NoiseSchedule(const ScheduleSettings& settings) : settings_(settings) {
  double product = 1;
  for (int64_t step = 0; step < settings.train_steps; ++step) {
    product *= 1 - static_cast<float>(beta_at(settings, step));
    signal_.push_back(static_cast<float>(product));
    require(signal_.back() > 0 && signal_.back() < 1, "beta_start and beta_end leave a signal of ", product,
            " at timestep ", step, "; expected more than 0 and less than 1");
  }
}

StepFactors NoiseSchedule::factors(Scheduler scheduler, int64_t index, int64_t steps) const {
  const float signal = signal_[timestep(index, steps)], noise = 1 - signal,
              next_signal = index + 1 < steps ? signal_[timestep(index + 1, steps)] : 1,
              next_noise = 1 - next_signal;
  StepFactors factors{0, 1, 0, 0, 0, 0};
  if (settings_.predicts_noise) {
    factors.clean_of_x = 1 / std::sqrt(signal);
    factors.clean_of_p = -std::sqrt(noise) / std::sqrt(signal);
  }
  if (scheduler == Scheduler::ddpm) {
    const float kept = signal / next_signal, beta = 1 - kept;
    factors.of_clean = std::sqrt(next_signal) * beta / noise;
    factors.of_x = std::sqrt(kept) * next_noise / noise;
    factors.of_noise = std::sqrt(next_noise / noise * beta);
    return factors;
  }
  // DDIM goes on with the noise that the prediction implies before it is clipped.
  factors.of_clean = std::sqrt(next_signal);
  factors.of_x = settings_.predicts_noise ? 0 : std::sqrt(next_noise / noise);
  factors.of_p = settings_.predicts_noise ? std::sqrt(next_noise) : -factors.of_x * std::sqrt(signal);
  return factors;
}

}  // namespace kernlet
