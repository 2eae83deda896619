#pragma once

#include <array>

#include "backends/backend.h"

namespace kernlet {

struct DeviceLinear {
  DeviceMatrix matrix;
  Buffer bias;
};

// Followed by Mish.
struct NormedConv {
  DeviceConv conv;
  GroupNorm norm;
};

struct UnetBlock {
  NormedConv first, second;
  DeviceLinear film;    // to scales then shifts, or to shifts alone
  DeviceConv shortcut;  // absent where the width stays
};

struct UnetLevel {
  std::array<UnetBlock, 2> blocks;
  DeviceConv resample;  // absent at the bottom
};

struct UnetWeights {
  DeviceLinear time_in, time_out;
  std::vector<UnetLevel> down;
  UnetLevel middle;
  std::vector<UnetLevel> up;  // one fewer, from the bottom
  NormedConv last;
  DeviceConv out;
};

// LeRobot's conditional U-Net. FiLM does not depend on x, so it is worked out ahead, for many steps in one
// pass over its weights.
class Unet {
 public:
  // Enough to make that pass bound by arithmetic. Their FiLM takes 4 MB for PushT.
  static constexpr int64_t kMaxPrepared = 36;

  Unet(Backend& backend, UnetWeights weights, int64_t horizon, int64_t train_steps);

  void prepare(std::span<const float> condition, std::span<const int64_t> timesteps);
  // For one of the prepared timesteps. `x` is [horizon, action], as is the result, which lasts until the next
  // run.
  Buffer run(const Buffer& x, int64_t prepared);

 private:
  struct BlockBuffers {
    Buffer film, inner, shortcut, out;
  };
  struct LevelBuffers {
    std::array<BlockBuffers, 2> blocks;
    Buffer resampled;
  };

  void embed_timesteps(int64_t train_steps);
  // The level's last result goes to `out`.
  LevelBuffers allocate_level(const UnetLevel& level, int64_t length, const Buffer& out);
  void run_conv(const NormedConv& layer, const Buffer& x, const Buffer& out);
  Buffer run_level(const UnetLevel& level, const LevelBuffers& buffers, Buffer x, int64_t prepared);

  Backend& backend_;
  UnetWeights weights_;
  // Both are past the Mish that every FiLM starts with. A row of the second is a time, then the condition.
  Buffer times_, film_inputs_;
  Buffer condition_;
  std::vector<LevelBuffers> down_, up_;
  LevelBuffers middle_;
  // What each level reads on the way up: the result from below, beside its own from the way down.
  std::vector<Buffer> joined_;
  Buffer last_, out_;
};

}  // namespace kernlet
