#include "kernels/quant/format.h"
#include "kernels/registry/registry.h"
#include "kernlet/diffusion_policy.h"
#include "kernlet/flow_head.h"
#include "kernlet/matmul.h"
#include "kernlet/sampler.h"
#include "support/allocations.h"
#include "support/policy_files.h"
#include "support/random_decoder.h"
#include "support/targets.h"

namespace kernlet {
namespace {

TEST(Allocations, ThereAreNoneAfterASessionIsMade) {
  for (const DecoderKind kind : kDecoderKinds) {
    const auto model = random_decoder(kind, weight_formats());
    const std::vector<int32_t> prompt = random_ids(*model, 270);
    ThreadPool pool(3);
    Floats logits(model->info.vocab_size), both(2 * logits.size());
    Sampler samplers[] = {{100, {}}, {100, {1, 10, 0.9F}}, {100, {1, {}, 0.9F}}};

    const int64_t at_first = allocations();
    DecoderState state(model, {}, pool), other(model, {}, pool);
    const int64_t before = allocations();
    ASSERT_GT(before, at_first) << "the counter does not count";

    state.run({prompt}, DecoderState::Output::logits, logits, {});
    for (int step = 0; step < 130; ++step) {
      const int32_t token = samplers[step % 3].sample(logits);
      state.run({{&token, 1}}, DecoderState::Output::logits, logits, {});
    }
    state.step(std::array<SequenceState*, 2>{&state, &other}, std::span(prompt).first(2), both);
    EXPECT_EQ(allocations(), before);
  }
}

TEST(Allocations, MambaAndAFlowSamplerMakeNone) {
  const CheckpointFolder folder = mamba_with_flow_head();
  ThreadPool pool(3);
  Session session = LanguageModel(folder.path).session({}, pool);
  FlowSampler sampler = FlowHead(folder.path).sampler(pool);
  const std::vector<int32_t> prompt(270, 5);
  Floats logits(100), state(64), noise(7, 1), action(7);

  const int64_t before = allocations();
  session.feed(prompt, logits);
  session.feed(std::span(prompt).first(1), logits);
  session.hidden(ConstView(logits.data(), {1, 64}), state);
  session.reset();
  sampler.sample(state, noise, action);
  sampler.start(state, noise, {50, Solver::rk4});
  while (!sampler.advance(7)) {
  }
  sampler.action(action);
  EXPECT_EQ(allocations(), before);
}

TEST(Allocations, ADiffusionPolicyMakesNoneAfterLoad) {
  ThreadPool pool(3);
  DiffusionPolicy policy(small_diffusion_policy().path, {}, pool);
  const Floats values(3 * 20 * 24, 0.5F), condition(policy.info().condition_size);
  const Observed observation[] = {{"camera", {values.data(), {3, 20, 24}}},
                                  {"observation.state", {values.data(), {3}}}};
  Floats chunk(16), action(2);

  const int64_t before = allocations();
  for (int tick = 0; tick < 4; ++tick) policy.act(observation, action);
  policy.reset();
  policy.sample(condition, chunk, {.steps = 40});
  policy.sample(condition, chunk, {.scheduler = Scheduler::ddim});
  policy.denoise(chunk, 7, condition, chunk);
  EXPECT_EQ(allocations(), before);
}

TEST(Allocations, NoRegisteredKernelMakesAny) {
  ThreadPool pool(3);
  for (const KernelEntry& kernel : registered_kernels()) {
    for (int seed = 0; seed < 3; ++seed) {
      Inputs inputs(seed);
      const Trial trial = kernel.draw(inputs);
      const int64_t before = allocations();
      trial.run(pool);
      EXPECT_EQ(allocations(), before) << kernel.name;
    }
  }
}

TEST(Allocations, DenseProductsMakeNone) {
  ThreadPool pool(3);
  const Floats x(90 * 5000, 1);
  Floats y(90 * 90);
  std::vector<std::byte> workspace(matmul_workspace_bytes(pool.width()));
  const int64_t before = allocations();
  for (const int64_t side : {1, 8, 90})
    matmul({x.data(), {side, 5000}}, {x.data(), {5000, side}}, {y.data(), {side, side}}, workspace, pool);
  EXPECT_EQ(allocations(), before);
}

}  // namespace
}  // namespace kernlet
