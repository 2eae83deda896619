#pragma once

// The DDPM and DDIM schedulers of diffusers, as LeRobot sets them up.

#include "kernlet/diffusion_policy.h"

namespace kernlet {

enum class BetaSchedule : uint8_t { cosine, linear, scaled_linear };

struct ScheduleSettings {
  int64_t train_steps = 0;
  BetaSchedule betas = BetaSchedule::cosine;
  double first_beta = 0;
  double last_beta = 0;
  bool predicts_noise = true;
  float limit = 0;  // of the clean sample
  Scheduler scheduler = Scheduler::ddpm;
  int64_t steps = 0;
};

// With x the sample and p the network's prediction:
//   clean = clip(clean_of_x * x + clean_of_p * p)
//   next = of_clean * clean + of_x * x + of_p * p + of_noise * noise
struct StepFactors {
  float clean_of_x, clean_of_p;
  float of_clean, of_x, of_p, of_noise;
};

class NoiseSchedule {
 public:
  explicit NoiseSchedule(const ScheduleSettings& settings);

  const ScheduleSettings& settings() const { return settings_; }
  // Of step `index` of `steps`. They run down to 0.
  int64_t timestep(int64_t index, int64_t steps) const {
    return (steps - 1 - index) * (settings_.train_steps / steps);
  }
  StepFactors factors(Scheduler scheduler, int64_t index, int64_t steps) const;

 private:
  ScheduleSettings settings_;
  // The share of the variance that is signal at each timestep.
  std::vector<float> signal_;
};

}  // namespace kernlet
