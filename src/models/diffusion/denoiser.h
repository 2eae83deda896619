#pragma once

#include "core/random.h"
#include "models/diffusion/schedule.h"
#include "models/diffusion/unet.h"

namespace kernlet {

// From a condition to a normalized chunk. Results last until the next call.
class Denoiser {
 public:
  Denoiser(Backend& backend, UnetWeights weights, const ScheduleSettings& settings, int64_t horizon);

  std::span<const float> denoise(std::span<const float> x, int64_t timestep,
                                 std::span<const float> condition);

  void check(const char* operation, const DiffusionOptions& options) const;
  std::span<const float> sample(std::span<const float> condition, const DiffusionOptions& options,
                                Random& random);

 private:
  // Those given, or else new draws.
  void upload_noise(std::span<const float> given, int64_t index, Random& random, const Buffer& to);

  Backend& backend_;
  NoiseSchedule schedule_;
  Buffer x_, clean_, noise_;
  std::vector<float> host_;
  Unet unet_;
};

}  // namespace kernlet
