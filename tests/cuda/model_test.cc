// Small whole models, beside the CPU back end.

#include <thread>

#include "core/require.h"
#include "cuda/gpu.h"
#include "kernels/registry/registry.h"
#include "kernlet/diffusion_policy.h"
#include "kernlet/flow_head.h"
#include "kernlet/language_model.h"
#include "support/allocations.h"
#include "support/policy_files.h"
#include "support/product.h"

namespace kernlet {
namespace {

using Models = OnGpu;
using cuda::counters;

double error_of(const Floats& result, const Floats& expected) {
  return relative_error({result.begin(), result.end()}, {expected.begin(), expected.end()});
}

struct Cost {
  int64_t allocations, graphs_built, graphs_launched, other_launches, bytes_in, bytes_out;

  static Cost so_far() {
    return {kernlet::allocations() + counters().allocations,
            counters().graphs_built,
            counters().graphs_launched,
            counters().kernels_launched,
            counters().bytes_in,
            counters().bytes_out};
  }

  template <class Call>
  static Cost of(const Call& call) {
    const Cost before = so_far();
    call();
    const Cost after = so_far();
    return {after.allocations - before.allocations,
            after.graphs_built - before.graphs_built,
            after.graphs_launched - before.graphs_launched,
            after.other_launches - before.other_launches,
            after.bytes_in - before.bytes_in,
            after.bytes_out - before.bytes_out};
  }
};

// That `call` is one replay of a graph, which moves so many floats and allocates nothing.
template <class Call>
void expect_one_replay(int64_t floats_in, int64_t floats_out, const Call& call) {
  const Cost cost = Cost::of(call);
  EXPECT_EQ(cost.allocations, 0);
  EXPECT_EQ(cost.graphs_built, 0);
  EXPECT_EQ(cost.graphs_launched, 1);
  EXPECT_EQ(cost.other_launches, 0);
  EXPECT_EQ(cost.bytes_in, 4 * floats_in);
  EXPECT_EQ(cost.bytes_out, 4 * floats_out);
}

LanguageModel load_mamba(const CheckpointFolder& folder, Device device, std::optional<Format> format = {},
                         Precision precision = Precision::exact) {
  return LanguageModel(folder.path, {format, precision, {}, device});
}

TEST_F(Models, MambaAgreesWithTheCpuAndHasTheSameBitsInAnyChunks) {
  const CheckpointFolder folder = mamba_with_flow_head();
  for (const Format format : {Format::f32, Format::bf16}) {
    // The first is more than one batch.
    const std::vector<int32_t> ids = mamba_ids(format == Format::f32 ? 270 : 21);
    const LanguageModel model = load_mamba(folder, Device::cuda, format);
    const Floats whole = logits_in_chunks(model.session(), ids, ids.size());
    EXPECT_LE(error_of(whole, logits_in_chunks(load_mamba(folder, Device::cpu, format).session(), ids, 50)),
              1e-4);
    for (const size_t chunk : {1, 3, 17}) {
      const Floats start = logits_in_chunks(model.session(), std::span(ids).first(21), chunk);
      EXPECT_TRUE(std::equal(start.begin(), start.end(), whole.begin())) << chunk;
    }
  }
}

TEST_F(Models, MambaTakesCublasForAPromptOnlyIfItMayBeFast) {
  const CheckpointFolder folder = mamba_with_flow_head();
  const std::vector<int32_t> ids = mamba_ids(70);
  Floats exact, fast;
  const LanguageModel plain = load_mamba(folder, Device::cuda),
                      quick = load_mamba(folder, Device::cuda, {}, Precision::fast);
  EXPECT_FALSE(launches_of([&] {
                 exact = logits_in_chunks(plain.session(), ids, 70);
               }).contains("linear/f32/cuda/cublas-tf32"));
  EXPECT_EQ(
      launches_of([&] { fast = logits_in_chunks(quick.session(), ids, 70); })["linear/f32/cuda/cublas-tf32"],
      2 * 4 + 1);
  // TF32 keeps 10 bits of each input.
  EXPECT_LE(error_of(fast, exact), 5e-3);
}

TEST_F(Models, MambaIsAsItWasAfterACancelledCallOrAReset) {
  const LanguageModel model = load_mamba(mamba_with_flow_head(), Device::cuda);
  const std::vector<int32_t> ids = mamba_ids(5);
  Session disturbed = model.session(), plain = model.session();
  Floats logits(100), expected(100);
  disturbed.feed(ids, logits);
  disturbed.reset();
  disturbed.feed(ids, {});
  EXPECT_REFUSED(disturbed.feed(ids, logits, [](double) { throw Error("cancelled"); }), "cancelled");
  disturbed.feed(ids, logits);
  for (int turn = 0; turn < 2; ++turn) plain.feed(ids, expected);
  EXPECT_EQ(logits, expected);
}

TEST_F(Models, SessionsOfOneMambaRunOnSeveralThreads) {
  const LanguageModel model = load_mamba(mamba_with_flow_head(), Device::cuda);
  const std::vector<int32_t> ids = mamba_ids(4);
  std::array<Floats, 3> results;
  {
    std::vector<std::jthread> threads;
    threads.reserve(results.size());
    for (Floats& result : results)
      threads.emplace_back([&] { result = logits_in_chunks(model.session(), ids, 1); });
  }
  for (const Floats& result : results) EXPECT_EQ(result, logits_in_chunks(model.session(), ids, 4));
}

TEST_F(Models, AMambaStepIsOneGraphAndAllocatesNothing) {
  const CheckpointFolder folder = mamba_with_flow_head();
  std::optional<Session> session;
  ASSERT_GT(Cost::of([&] { session = load_mamba(folder, Device::cuda).session(); }).allocations, 0);
  const std::vector<int32_t> ids = mamba_ids(40);
  Floats logits(100), all(40 * 100), state(64), expected(64);
  const auto step = [&] { session->feed(std::span(ids).last(1), logits); };
  // The first also clears the state, so it has a graph of its own.
  for (int turn = 0; turn < 2; ++turn) expect_one_replay(1, 100, step);
  EXPECT_EQ(Cost::of([&] { session->feed(ids, all); }).allocations, 0);
  expect_one_replay(1, 100, step);

  const ConstView embeddings(all.data(), {3, 64});
  EXPECT_EQ(Cost::of([&] {
              session->reset();
              session->hidden(embeddings, state);
            }).allocations,
            0);
  load_mamba(folder, Device::cpu).session().hidden(embeddings, expected);
  EXPECT_LE(error_of(state, expected), 1e-4);
}

TEST_F(Models, AFlowHeadAgreesWithTheCpuAndHasTheSameBitsInAnyPieces) {
  const CheckpointFolder folder = mamba_with_flow_head();
  const Floats condition = gaussian_floats(64, 0), noise = gaussian_floats(7, 1);
  for (const DType type : {DType::f32, DType::bf16}) {
    FlowSampler sampler = FlowHead(folder.path, {type, Device::cuda}).sampler(),
                cpu = FlowHead(folder.path, {type}).sampler();
    // The last passes the window of times that a sampler keeps.
    for (const FlowOptions options : {FlowOptions{}, {3, Solver::heun}, {33, Solver::rk4}}) {
      Floats whole(7), in_pieces(7), expected(7);
      sampler.sample(condition, noise, whole, options);
      cpu.sample(condition, noise, expected, options);
      EXPECT_LE(error_of(whole, expected), 1e-4);
      sampler.start(condition, noise, options);
      while (!sampler.advance(2)) {
      }
      sampler.action(in_pieces);
      EXPECT_EQ(in_pieces, whole);
    }
  }
}

TEST_F(Models, AFlowSampleIsOneGraphAndAllocatesNothing) {
  FlowSampler sampler = FlowHead(mamba_with_flow_head().path, {{}, Device::cuda}).sampler();
  const Floats condition = gaussian_floats(64, 0), noise = gaussian_floats(7, 1);
  Floats action(7);
  const auto sample = [&] { sampler.sample(condition, noise, action); };
  EXPECT_EQ(Cost::of([&] { sample(), sample(); }).allocations, 0);
  expect_one_replay(64 + 7, 7, sample);
  expect_one_replay(64 + 7, 7, [&] {
    sampler.start(condition, noise);
    while (!sampler.advance(3)) {
    }
    sampler.action(action);
  });
}

TEST_F(Models, ADiffusionPolicyAgreesWithTheCpu) {
  const CheckpointFolder folder = small_diffusion_policy();
  Inputs inputs(0);
  const Floats state = gaussian_floats(3, 0);
  const View bytes = inputs.values({20, 24, 3}, DType::u8),
             floats = inputs.values({3, 20, 24}, DType::f32, 0.2F, 0.5F);
  for (const DType type : {DType::f32, DType::bf16}) {
    const auto results = [&](Device device) {
      DiffusionPolicy policy(folder.path, {type, device});
      const Floats condition = gaussian_floats(policy.info().condition_size, 1), x = gaussian_floats(16, 2);
      std::vector<Floats> all(4, Floats(16));
      policy.denoise(x, 7, condition, all[0]);
      policy.denoise(x, 70, condition, all[1]);
      policy.sample(condition, all[2], {}, 1);
      policy.sample(condition, all[3], {.noise = x, .steps = 2, .scheduler = Scheduler::ddim});
      policy.reset(2);
      for (int tick = 0; tick < (type == DType::f32 ? 4 : 0); ++tick) {
        const Observed observation[] = {{"camera", tick == 2 ? floats : bytes},
                                        {"observation.state", {state.data(), {3}}}};
        policy.act(observation, all.emplace_back(2));
      }
      return all;
    };
    const std::vector<Floats> own = results(Device::cuda), expected = results(Device::cpu);
    for (size_t index = 0; index < own.size(); ++index)
      EXPECT_LE(error_of(own[index], expected[index]), 1e-4) << index;
  }
}

TEST_F(Models, ADiffusionSampleIsOneGraphOfFusedKernelsAndAllocatesNothing) {
  DiffusionPolicy policy(small_diffusion_policy().path, {{}, Device::cuda});
  const Floats values(3 * 20 * 24, 0.5F), condition(policy.info().condition_size);
  Floats chunk(16), action(2);
  const int64_t given = std::ssize(condition) + 16;
  // DDPM draws noise for all but the last of the 3 steps.
  const auto sample = [&] { policy.sample(condition, chunk); };
  expect_one_replay(given + 2 * 16, 16, sample);

  const Observed observation[] = {{"camera", {values.data(), {3, 20, 24}}},
                                  {"observation.state", {values.data(), {3}}}};
  const Cost acting = Cost::of([&] { policy.act(observation, action); });
  EXPECT_EQ(acting.allocations + acting.graphs_built + acting.other_launches, 0);
  EXPECT_EQ(acting.graphs_launched, 2) << "the camera's, and the chunk's";
  expect_one_replay(given, 16, [&] { policy.denoise(chunk, 8, condition, chunk); });

  auto launches = launches_of(sample);
  EXPECT_EQ(launches["group_norm/f32/cuda/fused"], 3 * 17);
  EXPECT_EQ(launches["group_norm/f32/cuda"], 0);
  EXPECT_EQ(launches["mish/f32/cuda"], 1) << "of the condition";
  EXPECT_EQ(launches["conv1d/f32/cuda/4x4"] + launches["conv1d/f32/cuda/4x8"], 3 * 20);
  EXPECT_EQ(launches["conv1d/f32/cuda/ragged"], 3 * 2) << "of the action";
  EXPECT_EQ(launches["conv_transpose1d/f32/cuda/4x4"], 3);
}

TEST_F(Models, RefuseWeightsThatTheDeviceLacks) {
  const CheckpointFolder folder = mamba_with_flow_head();
  EXPECT_REFUSED(FlowHead(folder.path, {DType::i8, Device::cuda}), "int8 on cuda; expected f32 or bf16");
  EXPECT_REFUSED(load_mamba(folder, Device::cuda, Format::q8_0), "q8_0 on cuda; expected f32 or bf16");
}

}  // namespace
}  // namespace kernlet
