#pragma once

#include "core/arena.h"
#include "core/exclusive.h"
#include "models/diffusion/denoiser.h"
#include "models/diffusion/observations.h"

namespace kernlet {

// What a loader makes of a checkpoint.
struct DiffusionParts {
  DiffusionInfo info;
  Arena arena;  // holds the matrices, as they were packed on the host
  std::unique_ptr<Backend> backend;
  std::vector<Feature> features;
  Extent encoder_input;
  UnetWeights unet;
  ScheduleSettings schedule;
  Affine to_raw_action;
};

// The history and the queue. Each call works on copies, which take effect only once nothing can fail.
class DiffusionState {
 public:
  DiffusionState(DiffusionParts parts, Executor& executor);

 private:
  friend class DiffusionPolicy;

  void act(std::span<const Observed> observation, std::span<float> action, const DiffusionOptions& options);
  void plan(const DiffusionOptions& options);

  Exclusive exclusive_{"policy"};
  DiffusionParts parts_;
  ObservationEncoder encoder_;
  Denoiser denoiser_;
  Random random_;
  // Encoded observations, oldest first: the condition.
  std::vector<float> history_, next_history_;
  bool has_history_ = false;
  // The last `queued_` of these raw actions are still to come.
  std::vector<float> actions_;
  std::atomic<int64_t> queued_ = 0;  // any thread may ask
};

}  // namespace kernlet
