#pragma once

#include "formats/json.h"
#include "models/diffusion/observations.h"
#include "models/diffusion/schedule.h"

namespace kernlet {

// LeRobot does not pass n_groups to the U-Net's last norm.
inline constexpr int64_t kLastNormGroups = 8;

struct LeRobotFeature {
  std::string key;
  std::string type;  // STATE, VISUAL, ENV or ACTION
  Dims shape;
};

// A Diffusion Policy's config.json.
struct LeRobotConfig {
  // In the condition's order: the robot's state, the cameras, the environment's state.
  std::vector<LeRobotFeature> inputs;
  LeRobotFeature action;
  Json normalization = Json::object();  // from a feature's type to its kind
  int64_t observation_steps = 0;
  int64_t action_steps = 0;
  int64_t horizon = 0;

  ImageRecipe image;  // without its normalization
  std::array<int, kResnetStages> stage_blocks = {};
  bool has_group_norm = false;
  bool shares_encoder = false;
  int64_t keypoints = 0;

  std::vector<int64_t> widths;
  int64_t kernel = 0;
  int64_t groups = 0;
  int64_t time_width = 0;
  bool film_scales = false;

  ScheduleSettings schedule;
};

LeRobotConfig read_lerobot_config(const std::filesystem::path& path);

}  // namespace kernlet
