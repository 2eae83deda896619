#include <set>

#include "backends/backend.h"
#include "core/parallel.h"
#include "kernlet/diffusion_policy.h"
#include "kernlet/flow_head.h"
#include "kernlet/language_model.h"
#include "support/policy_files.h"
#include "support/product.h"
#include "support/targets.h"

namespace kernlet {
namespace {

TEST(FlowSampler, GivesTheSameBitsInAnyPiecesOnAnyThreads) {
  const CheckpointFolder folder = mamba_with_flow_head();
  const Floats condition = gaussian_floats(64, 0), noise = gaussian_floats(7, 1);
  ThreadPool one(1), three(3);
  for (const DType type : {DType::f32, DType::bf16, DType::i8}) {
    const FlowHead head(folder.path, {type});
    FlowSampler whole = head.sampler(one), in_pieces = head.sampler(three);
    // The last two pass the window of times that a sampler keeps.
    for (const FlowOptions options :
         {FlowOptions{}, {10, Solver::rk4}, {70, Solver::heun}, {40, Solver::rk4}}) {
      Floats expected(7), action(7);
      whole.sample(condition, noise, expected, options);
      in_pieces.start(condition, noise, options);
      while (!in_pieces.advance(3)) EXPECT_REFUSED(in_pieces.action(action), "steps are left");
      in_pieces.action(action);
      EXPECT_EQ(action, expected);
      EXPECT_NE(action, noise);
    }
  }
}

TEST(FlowSampler, RefusesWhatIsNotAnAction) {
  const CheckpointFolder folder = mamba_with_flow_head();
  FlowSampler sampler = FlowHead(folder.path).sampler();
  Floats action(7);
  EXPECT_REFUSED(sampler.advance(1), "not been started");
  EXPECT_REFUSED(sampler.action(action), "not been started");
  EXPECT_REFUSED(sampler.start(Floats(63), action), "condition has 63 values; expected 64");
  EXPECT_REFUSED(FlowHead(folder.path, {DType::f16}), "expected f32, bf16 or i8");
}

TEST(DiffusionPolicy, GivesTheSameBitsOnAnyThreads) {
  const CheckpointFolder folder = small_diffusion_policy();
  const Floats state = gaussian_floats(3, 0);
  std::vector<uint8_t> image(20 * 24 * 3);
  Random random(0);
  for (uint8_t& value : image) value = static_cast<uint8_t>(random.next());
  const Observed observation[] = {{"camera", {image.data(), {20, 24, 3}}},
                                  {"observation.state", {state.data(), {3}}}};
  const auto episode = [&](int threads) {
    ThreadPool pool(threads);
    DiffusionPolicy policy(folder.path, {DType::i8}, pool);
    policy.reset(1);
    Floats actions(8);
    for (size_t tick = 0; tick < 4; ++tick) {
      policy.act(observation, std::span(actions).subspan(2 * tick, 2));
      EXPECT_EQ(policy.queued_actions(), 2 - tick % 3);
    }
    EXPECT_REFUSED(policy.act(std::span(observation).last(1), std::span(actions).first(2)),
                   "camera 'camera'");
    EXPECT_REFUSED(policy.act(observation, actions), "the result has 8 values; expected 2");
    return actions;
  };
  EXPECT_EQ(episode(1), episode(3));
}

// Every kernel asks for the width, so this sees its path or that of the one before.
class PathWatcher final : public Executor {
 public:
  int width() const override {
    paths.insert(last_path());
    return 1;
  }
  void run(int count, Task task) override { this_thread().run(count, task); }

  // Whether a path starts with the kernel, and ends with the active instruction set and the variant.
  bool saw(const std::string& kernel, const std::string& variant) const {
    return std::ranges::any_of(paths, [&](const std::string& path) {
      return path.starts_with(kernel + "/" + std::string(isa())) && path.ends_with("/" + variant);
    });
  }

  mutable std::set<std::string> paths;
};

TEST(Policies, ReachTheTunedPaths) {
  const CheckpointFolder diffusion = small_diffusion_policy(), mamba = mamba_with_flow_head();
  const std::vector<uint8_t> image(20 * 24 * 3, 7);
  const Floats state = gaussian_floats(3, 0);
  const Observed observation[] = {{"camera", {image.data(), {20, 24, 3}}},
                                  {"observation.state", {state.data(), {3}}}};
  on_every_target([&] {
    PathWatcher watcher;
    DiffusionPolicy policy(diffusion.path, {DType::bf16}, watcher);
    Session session = LanguageModel(mamba.path).session({}, watcher);
    watcher.paths.clear();
    Floats action(2), logits(100);
    policy.act(observation, action);
    session.feed(std::array{1, 2, 3, 4, 5}, logits);
    session.feed(std::array{6}, logits);
    // In a policy, a norm's path takes the place of an image convolution's before it can be seen.
    const std::unique_ptr<Backend> backend = cpu_backend(watcher);
    const DeviceConv conv = backend->convolution({state.data(), {1, 3, 1, 1}}, {}, {}, DType::f32);
    backend->convolve(backend->allocate(4, 3), {2, 2}, conv, backend->allocate(4, 1));
    watcher.width();
    EXPECT_TRUE(watcher.saw("conv2d/f32", "packed"));
    for (const auto& [kernel, variant] : {std::pair{"conv1d/bf16", "packed"},
                                          {"conv_transpose1d/bf16", "packed"},
                                          {"layer_norm/f32", "planes"},
                                          {"selective_scan/f32", "gated"},
                                          {"selective_scan/f32", "gated-step"},
                                          {"linear/f32", "tiled"},
                                          {"linear/f32", "stream"}})
      EXPECT_TRUE(watcher.saw(kernel, variant)) << kernel << '/' << variant;
  });
}

}  // namespace
}  // namespace kernlet
