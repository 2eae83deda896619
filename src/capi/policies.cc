#include "capi/boundary.h"
#include "kernlet/diffusion_policy.h"
#include "kernlet/flow_head.h"

using namespace kernlet;
using namespace kernlet::capi;

struct kernlet_flow_head {
  FlowHead value;
};

struct kernlet_flow_sampler {
  FlowSampler value;
};

struct kernlet_diffusion_policy {
  explicit kernlet_diffusion_policy(DiffusionPolicy policy) : value(std::move(policy)) {
    for (const auto& [key, shape, other_keys] : value.info().inputs)
      inputs.push_back({key.c_str(), shape.rank(), {shape[0], shape[1], shape[2]}});
  }

  DiffusionPolicy value;
  std::vector<kernlet_policy_input> inputs;
};

namespace {

// They are converted on the stack, since a control loop must not allocate.
constexpr int64_t kMaxObserved = 256;

PolicyOptions policy_options(const kernlet_policy_options* options) {
  const auto [weights, device] = or_defaults(options);
  return {weight_type_of("weights", weights), device_of(device)};
}

FlowOptions flow_options(const kernlet_flow_options* options) {
  const auto [steps, solver] = or_defaults(options);
  return {unless_zero(steps).value_or(FlowOptions().steps),
          choice<Solver>("solver", solver, {"euler", "heun", "rk4"})};
}

DiffusionOptions diffusion_options(const kernlet_diffusion_options* options) {
  const auto [noise, noise_count, step_noise, step_noise_count, steps, scheduler] = or_defaults(options);
  DiffusionOptions converted{array_of("noise", noise, noise_count),
                             array_of("step_noise", step_noise, step_noise_count), unless_zero(steps)};
  if (scheduler != nullptr) converted.scheduler = choice<Scheduler>("scheduler", scheduler, {"ddpm", "ddim"});
  return converted;
}

}  // namespace

kernlet_status kernlet_flow_head_new(const char* source, const kernlet_policy_options* options,
                                     kernlet_executor* executor, kernlet_flow_head** head) {
  return create(head,
                [&] { return FlowHead(path_of(source), policy_options(options), executor_of(executor)); });
}

void kernlet_flow_head_free(kernlet_flow_head* head) { delete head; }

kernlet_status kernlet_flow_head_info(const kernlet_flow_head* head, kernlet_flow_info* info) {
  return guarded([&] {
    const FlowInfo& own = given("head", head).value.info();
    given("info", info) = {own.action_size, own.condition_size, own.weight_bytes};
  });
}

kernlet_status kernlet_flow_sampler_new(const kernlet_flow_head* head, kernlet_executor* executor,
                                        kernlet_flow_sampler** sampler) {
  return create(sampler, [&] { return given("head", head).value.sampler(executor_of(executor)); });
}

void kernlet_flow_sampler_free(kernlet_flow_sampler* sampler) { delete sampler; }

kernlet_status kernlet_flow_sampler_start(kernlet_flow_sampler* sampler, const float* condition,
                                          int64_t condition_count, const float* noise, int64_t noise_count,
                                          const kernlet_flow_options* options) {
  return guarded([&] {
    given("sampler", sampler)
        .value.start(array_of("condition", condition, condition_count), array_of("noise", noise, noise_count),
                     flow_options(options));
  });
}

kernlet_status kernlet_flow_sampler_advance(kernlet_flow_sampler* sampler, int64_t max_steps,
                                            int64_t* steps_left) {
  return guarded([&] {
    int64_t& left = given("steps_left", steps_left);
    given("sampler", sampler).value.advance(max_steps);
    left = sampler->value.steps_left();
  });
}

kernlet_status kernlet_flow_sampler_action(const kernlet_flow_sampler* sampler, float* action,
                                           int64_t count) {
  return guarded([&] { given("sampler", sampler).value.action(array_of("action", action, count)); });
}

kernlet_status kernlet_flow_sampler_sample(kernlet_flow_sampler* sampler, const float* condition,
                                           int64_t condition_count, const float* noise, int64_t noise_count,
                                           const kernlet_flow_options* options, float* action,
                                           int64_t action_count) {
  return guarded([&] {
    given("sampler", sampler)
        .value.sample(array_of("condition", condition, condition_count),
                      array_of("noise", noise, noise_count), array_of("action", action, action_count),
                      flow_options(options));
  });
}

kernlet_status kernlet_diffusion_policy_new(const char* source, const kernlet_policy_options* options,
                                            kernlet_executor* executor, kernlet_diffusion_policy** policy) {
  return create(policy, [&] {
    return DiffusionPolicy(path_of(source), policy_options(options), executor_of(executor));
  });
}

void kernlet_diffusion_policy_free(kernlet_diffusion_policy* policy) { delete policy; }

kernlet_status kernlet_diffusion_policy_info(const kernlet_diffusion_policy* policy,
                                             kernlet_diffusion_info* info) {
  return guarded([&] {
    const DiffusionInfo& own = given("policy", policy).value.info();
    given("info", info) = {
        policy->inputs.data(), std::ssize(policy->inputs), own.action_size,  own.condition_size,
        own.horizon,           own.observation_steps,      own.action_steps, own.weight_bytes};
  });
}

kernlet_status kernlet_diffusion_policy_denoise(kernlet_diffusion_policy* policy, const float* x,
                                                int64_t timestep, const float* condition,
                                                int64_t condition_count, float* out, int64_t count) {
  return guarded([&] {
    given("policy", policy)
        .value.denoise(array_of("x", x, count), timestep, array_of("condition", condition, condition_count),
                       array_of("out", out, count));
  });
}

kernlet_status kernlet_diffusion_policy_sample(kernlet_diffusion_policy* policy, const float* condition,
                                               int64_t condition_count,
                                               const kernlet_diffusion_options* options, const uint64_t* seed,
                                               float* out, int64_t count) {
  return guarded([&] {
    given("policy", policy)
        .value.sample(array_of("condition", condition, condition_count), array_of("out", out, count),
                      diffusion_options(options), if_given(seed));
  });
}

kernlet_status kernlet_diffusion_policy_act(kernlet_diffusion_policy* policy,
                                            const kernlet_observed* observation, int64_t count,
                                            const kernlet_diffusion_options* options, float* action,
                                            int64_t action_count) {
  return guarded([&] {
    require(count <= kMaxObserved, "act: an observation of ", count, " entries; expected at most ",
            kMaxObserved);
    Observed entries[kMaxObserved];
    Observed* end = entries;
    for (const auto& [key, value] : array_of("observation", observation, count)) {
      const char* text = &given("a key", key);
      *end++ = {text, view_of(text, &value)};
    }
    given("policy", policy)
        .value.act({entries, end}, array_of("action", action, action_count), diffusion_options(options));
  });
}

kernlet_status kernlet_diffusion_policy_queued_actions(const kernlet_diffusion_policy* policy,
                                                       int64_t* count) {
  return guarded([&] { given("count", count) = given("policy", policy).value.queued_actions(); });
}

kernlet_status kernlet_diffusion_policy_reset(kernlet_diffusion_policy* policy, const uint64_t* seed) {
  return guarded([&] { given("policy", policy).value.reset(if_given(seed)); });
}
