#include "input.h"
#include "kernlet/diffusion_policy.h"
#include "kernlet/flow_head.h"

namespace kernlet::fuzz {
namespace {

using Floats = std::vector<float>;

void run_flow_head(const FlowHead& head) {
  Floats action(head.info().action_size);
  head.sampler().sample(Floats(head.info().condition_size), Floats(action.size()), action, {2, Solver::heun});
}

void run_diffusion_policy(DiffusionPolicy policy) {
  const float value = 0.5F;
  std::vector<Observed> observation;
  for (const auto& [key, shape, other_keys] : policy.info().inputs)
    observation.push_back({key, {&value, shape, shape.rank() == 1 ? Dims{0} : Dims{0, 0, 0}}});
  Floats action(policy.info().action_size);
  policy.reset(0);
  policy.act(observation, action, {.steps = 1});
}

}  // namespace

// The first byte chooses the weights' type.
void run(std::string_view input) {
  if (input.empty()) return;
  const std::optional<DType> types[] = {{}, DType::bf16, DType::i8};
  const PolicyOptions options{types[static_cast<unsigned char>(input.front()) % 3]};
  const std::filesystem::path first = as_folder(input);
  if (first.extension() == ".safetensors") return run_flow_head(FlowHead(first, options));
  run_diffusion_policy(DiffusionPolicy(first.parent_path(), options));
}

}  // namespace kernlet::fuzz
