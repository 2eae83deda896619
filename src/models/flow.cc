#include "models/flow.h"

#include "core/exclusive.h"
#include "core/float_mode.h"
#include "models/policy_values.h"

namespace kernlet {
namespace {

// Past this, f32 can no longer tell the times apart.
constexpr int64_t kMaxSteps = int64_t{1} << 20;
// Times are projected this many at once: all of them, for up to 32 steps of any solver.
constexpr int64_t kWindowTimes = 65;

}  // namespace

class FlowState {
 public:
  FlowState(std::shared_ptr<const FlowNetwork> network, Executor& executor)
      : network_(std::move(network)),
        backend_(network_->backend->sibling(executor)),
        sinusoid_(network_->time.columns / 2, network_->time.columns / 2),
        host_sinusoids_(kWindowTimes * network_->time.columns),
        host_action_(info().action_size) {
    const int64_t width = network_->time.rows;
    layers_ = backend_->perceptron(network_->layers);
    backend_->reserve(network_->condition, 1);
    backend_->reserve(network_->time, kWindowTimes);
    condition_ = backend_->allocate(1, info().condition_size);
    of_condition_ = backend_->allocate(1, width);
    sinusoids_ = backend_->allocate(kWindowTimes, network_->time.columns);
    of_times_ = backend_->allocate(kWindowTimes, width);
    offset_ = backend_->allocate(1, width);
    x_ = backend_->allocate(1, info().action_size);
    probe_ = backend_->allocate(1, info().action_size);
    slopes_ = backend_->allocate(4, info().action_size);
  }

  const FlowInfo& info() const { return network_->info; }
  int64_t steps_left() const { return steps_left_; }

  void start(const char* operation, std::span<const float> condition, std::span<const float> noise,
             const FlowOptions& options) {
    require_finite(operation, "condition", condition, info().condition_size);
    require_finite(operation, "noise", noise, info().action_size);
    require(options.steps >= 1 && options.steps <= kMaxSteps, operation, ": ", options.steps,
            " steps; expected 1 to ", kMaxSteps);
    options_ = options;
    steps_left_ = options.steps;
    backend_->upload_floats(noise, x_);
    backend_->upload_floats(condition, condition_);
    backend_->linear(condition_, network_->condition, {}, of_condition_);
  }

  void advance(int64_t max_steps) {
    require(max_steps >= 0, "advance: max_steps is ", max_steps, "; expected 0 or more");
    require(options_.steps > 0, "advance: the sampler has not been started");
    const DefaultFloatMode mode;
    for (int64_t count = smaller(max_steps, steps_left()); count > 0; --count, --steps_left_) step();
  }

  void action(const char* operation, std::span<float> out) {
    require_size(operation, "the result", out, info().action_size);
    require(options_.steps > 0, operation, ": the sampler has not been started");
    require(steps_left() == 0, operation, ": ", steps_left(), " of ", options_.steps, " steps are left");
    backend_->download(x_, host_action_);
    require_finite_result(operation, host_action_);
    std::copy(host_action_.begin(), host_action_.end(), out.begin());
  }

  Exclusive exclusive{"sampler"};

 private:
  // Times are counted in ticks: steps, or for RK4 half steps.
  int64_t ticks_in_step() const { return options_.solver == Solver::rk4 ? 2 : 1; }

  void step() {
    const float h = 1 / static_cast<float>(options_.steps);
    const int64_t tick = (options_.steps - steps_left_) * ticks_in_step();
    const auto probe = [&](float distance, const Buffer& slope) {
      backend_->combine({{1, x_}, {distance, slope}}, kNoLimit, probe_);
      return probe_;
    };
    const Buffer k1 = velocity(x_, tick, 0);
    if (options_.solver == Solver::euler) return backend_->combine({{h, k1}, {1, x_}}, kNoLimit, x_);
    if (options_.solver == Solver::heun) {
      const Buffer k2 = velocity(probe(h, k1), tick + 1, 1);
      return backend_->combine({{h / 2, k1}, {h / 2, k2}, {1, x_}}, kNoLimit, x_);
    }
    const Buffer k2 = velocity(probe(h / 2, k1), tick + 1, 1), k3 = velocity(probe(h / 2, k2), tick + 1, 2),
                 k4 = velocity(probe(h, k3), tick + 2, 3);
    backend_->combine({{h / 6, k1}, {h / 3, k2}, {h / 3, k3}, {h / 6, k4}, {1, x_}}, kNoLimit, x_);
  }

  Buffer velocity(const Buffer& x, int64_t tick, int64_t slot) {
    backend_->combine({{1, projected_time(tick)}, {1, of_condition_}}, kNoLimit, offset_);
    backend_->perceive(x, layers_, offset_, slopes_.row(slot));
    return slopes_.row(slot);
  }

  // These depend on neither input, so they are kept from one action to the next.
  Buffer projected_time(int64_t tick) {
    const int64_t ticks = options_.steps * ticks_in_step();
    if (ticks != window_ticks_ || tick < window_first_ || tick >= window_first_ + kWindowTimes) {
      const int64_t count = smaller(kWindowTimes, ticks + 1 - tick);
      for (int64_t row = 0; row < count; ++row) {
        sinusoid_.fill(static_cast<float>(tick + row) / static_cast<float>(ticks),
                       &host_sinusoids_[row * sinusoids_.columns]);
      }
      backend_->upload_floats(host_sinusoids_, sinusoids_.some_rows(0, count));
      backend_->linear(sinusoids_.some_rows(0, count), network_->time, {}, of_times_.some_rows(0, count));
      window_ticks_ = ticks;
      window_first_ = tick;
    }
    return of_times_.row(tick - window_first_);
  }

  std::shared_ptr<const FlowNetwork> network_;
  std::unique_ptr<Backend> backend_;
  Sinusoid sinusoid_;
  std::vector<float> host_sinusoids_, host_action_;
  DevicePerceptron layers_;
  Buffer condition_, of_condition_, sinusoids_, of_times_, offset_, x_, probe_, slopes_;
  FlowOptions options_{0};
  std::atomic<int64_t> steps_left_ = 0;  // any thread may ask
  int64_t window_ticks_ = 0;
  int64_t window_first_ = 0;
};

FlowSampler::FlowSampler(std::unique_ptr<FlowState> state) : state_(std::move(state)) {}
FlowSampler::FlowSampler(FlowSampler&&) noexcept = default;
FlowSampler& FlowSampler::operator=(FlowSampler&&) noexcept = default;
FlowSampler::~FlowSampler() = default;

void FlowSampler::start(std::span<const float> condition, std::span<const float> noise,
                        const FlowOptions& options) {
  const auto claim = state_->exclusive.claim();
  state_->start("sampler", condition, noise, options);
}

bool FlowSampler::advance(int64_t max_steps) {
  const auto claim = state_->exclusive.claim();
  state_->advance(max_steps);
  return state_->steps_left() == 0;
}

int64_t FlowSampler::steps_left() const { return state_->steps_left(); }

void FlowSampler::action(std::span<float> out) const {
  const auto claim = state_->exclusive.claim();
  state_->action("action", out);
}

void FlowSampler::sample(std::span<const float> condition, std::span<const float> noise, std::span<float> out,
                         const FlowOptions& options) {
  const auto claim = state_->exclusive.claim();
  require_size("sample", "the result", out, state_->info().action_size);
  state_->start("sample", condition, noise, options);
  state_->advance(options.steps);
  state_->action("sample", out);
}

const FlowInfo& FlowHead::info() const { return network_->info; }

FlowSampler FlowHead::sampler(Executor& executor) const {
  return FlowSampler(std::make_unique<FlowState>(network_, executor));
}

}  // namespace kernlet
