#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "kernlet/executor.h"
#include "kernlet/policy.h"

namespace kernlet {

enum class Scheduler : uint8_t { ddpm, ddim };

struct DiffusionOptions {
  /// The starting sample, [horizon, action], and DDPM's draws, [steps, horizon, action]. Each is drawn if it
  /// is empty. DDIM does not use the second, nor does DDPM's last step.
  std::span<const float> noise = {};
  std::span<const float> step_noise = {};
  /// By default, the checkpoint's.
  std::optional<int64_t> steps = {};
  std::optional<Scheduler> scheduler = {};
};

/// One entry of an observation, under LeRobot's key. A vector is f32. An image is u8 [height, width,
/// channels], or f32 [channels, height, width] from 0 to 1.
struct Observed {
  std::string_view key;
  ConstView value;
};

struct PolicyInput {
  std::string key;
  /// [size], or [channels, height, width].
  Dims shape;
  /// Where the checkpoint renames it, the keys that are taken if `key` is absent.
  std::vector<std::string> other_keys;
};

struct DiffusionInfo {
  std::vector<PolicyInput> inputs;
  int64_t action_size = 0;
  int64_t condition_size = 0;
  int64_t horizon = 0;
  /// How many observations a chunk is planned from, and how many of its actions are used.
  int64_t observation_steps = 0;
  int64_t action_steps = 0;
  int64_t weight_bytes = 0;
};

class DiffusionState;

/// A LeRobot Diffusion Policy, with its history and its queue of actions. It allocates at load, and again
/// only if its executor grows wider. It refuses a second call during one. A call that throws leaves it as it
/// was, and no call gives a value that is not finite.
class KERNLET_API DiffusionPolicy {
 public:
  /// `source` is a folder as LeRobot saved it. The executor must outlive the policy.
  explicit DiffusionPolicy(const std::filesystem::path& source, const PolicyOptions& options = {},
                           Executor& executor = default_executor());
  DiffusionPolicy(DiffusionPolicy&&) noexcept;
  DiffusionPolicy& operator=(DiffusionPolicy&&) noexcept;
  ~DiffusionPolicy();

  const DiffusionInfo& info() const;

  /// One run of the U-Net. `x` and `out` are [horizon, action].
  void denoise(std::span<const float> x, int64_t timestep, std::span<const float> condition,
               std::span<float> out);
  /// A whole chunk, [horizon, action], still normalized. A seed restarts the policy's generator, which is
  /// otherwise seeded at random.
  void sample(std::span<const float> condition, std::span<float> out, const DiffusionOptions& options = {},
              std::optional<uint64_t> seed = {});

  /// From a raw observation to the next raw action. It plans a new chunk when none are queued. Keys that
  /// the policy does not use are ignored.
  void act(std::span<const Observed> observation, std::span<float> action,
           const DiffusionOptions& options = {});
  int64_t queued_actions() const;
  /// Forgets the history and the queue, for a new episode. A seed makes that episode's draws repeatable.
  void reset(std::optional<uint64_t> seed = {});

 private:
  std::unique_ptr<DiffusionState> state_;
};

}  // namespace kernlet
