#pragma once

#include "loaders/checkpoint.h"
#include "loaders/lerobot/config.h"

namespace kernlet {

struct Normalizers {
  std::vector<Feature> inputs;  // without their encoders
  Affine to_raw_action;
};

// From the processors' files if `folder` has them, as from LeRobot 0.4 on, or else from the model's own
// buffers. Either way, those are taken out of `checkpoint`.
Normalizers read_normalizers(const std::filesystem::path& folder, const LeRobotConfig& config,
                             Checkpoint& checkpoint, Executor& executor);

}  // namespace kernlet
