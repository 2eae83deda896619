#pragma once

#include <filesystem>
#include <memory>
#include <span>

#include "kernlet/executor.h"
#include "kernlet/policy.h"

namespace kernlet {

/// Of the first, second and fourth order. A step runs the network once, twice and four times.
enum class Solver : uint8_t { euler, heun, rk4 };

struct FlowOptions {
  int64_t steps = 10;
  Solver solver = Solver::euler;
};

struct FlowInfo {
  int64_t action_size = 0;
  int64_t condition_size = 0;
  int64_t weight_bytes = 0;
};

struct FlowNetwork;
class FlowState;

/// Carries noise to an action, all at once or a few steps at a time, with the same bits. It allocates when
/// created, and again only if its executor grows wider. It keeps its head alive, and refuses a second call
/// during one. A call that refuses its arguments leaves it as it was.
class KERNLET_API FlowSampler {
 public:
  FlowSampler(FlowSampler&&) noexcept;
  FlowSampler& operator=(FlowSampler&&) noexcept;
  ~FlowSampler();

  /// Begins an action, dropping any that is unfinished.
  void start(std::span<const float> condition, std::span<const float> noise, const FlowOptions& options = {});
  /// Takes up to `max_steps` steps, and says whether the action is finished.
  bool advance(int64_t max_steps);
  int64_t steps_left() const;
  /// Throws unless the action is finished, and finite.
  void action(std::span<float> out) const;

  /// start(), every step, then action().
  void sample(std::span<const float> condition, std::span<const float> noise, std::span<float> out,
              const FlowOptions& options = {});

 private:
  friend class FlowHead;
  explicit FlowSampler(std::unique_ptr<FlowState> state);

  std::unique_ptr<FlowState> state_;
};

/// A flow-matching head's immutable weights. Copies share them, and any number of threads may run samplers.
class KERNLET_API FlowHead {
 public:
  /// `source` is a safetensors file, or a folder with model.safetensors.
  explicit FlowHead(const std::filesystem::path& source, const PolicyOptions& options = {},
                    Executor& executor = default_executor());

  const FlowInfo& info() const;
  /// The executor must outlive the sampler.
  FlowSampler sampler(Executor& executor = default_executor()) const;

 private:
  std::shared_ptr<const FlowNetwork> network_;
};

}  // namespace kernlet
