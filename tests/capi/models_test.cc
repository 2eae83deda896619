#include <thread>

#include "kernlet/diffusion_policy.h"
#include "kernlet/flow_head.h"
#include "kernlet/sampler.h"
#include "support/allocations.h"
#include "support/c_calls.h"
#include "support/policy_files.h"

namespace kernlet {
namespace {

class CModels : public testing::Test {
 protected:
  auto new_model(const kernlet_model_options* options = nullptr) const {
    return made(kernlet_language_model_free, kernlet_language_model_new, source_.c_str(), options, nullptr,
                nullptr);
  }
  static auto new_session(const kernlet_language_model* model, int64_t context = 0) {
    return made(kernlet_session_free, kernlet_session_new, model, context, nullptr, nullptr);
  }

  const CheckpointFolder folder_ = mamba_with_flow_head();
  const std::string source_ = folder_.path.string();
  const std::vector<int32_t> ids_ = mamba_ids(6);
  Floats result_ = Floats(2 * kMambaVocabulary), expected_ = result_;
};

TEST_F(CModels, ASessionGivesTheBitsOfCppAndOutlivesItsModel) {
  const kernlet_model_options options{"int8", "exact", "cpu"};
  auto model = new_model(&options);
  const LanguageModel same(source_, {Format::q8_0, Precision::exact, {}});
  kernlet_model_info info{};
  EXPECT_OK(kernlet_language_model_info(model.get(), &info));
  EXPECT_EQ(std::tuple(std::string(info.family), info.vocab_size, info.hidden_size, info.layers,
                       info.trained_context, info.weight_bytes),
            std::tuple("mamba", 100, 64, 2, INT64_MAX, same.info().weight_bytes));

  const auto first = new_session(model.get(), 50), second = new_session(model.get());
  kernlet_session* const both[] = {first.get(), second.get()};
  Session alone = same.session();
  for (size_t index = 2; index-- > 0;) {
    alone.reset();
    alone.feed({&ids_[index], 1}, std::span(expected_).subspan(index * kMambaVocabulary, kMambaVocabulary));
  }
  EXPECT_OK(kernlet_language_model_step(model.get(), both, ids_.data(), 2, result_.data(), 200));
  EXPECT_EQ(result_, expected_);

  model.reset();
  const int64_t before = allocations();
  const kernlet_progress progress{[](void*, double) { return true; }, nullptr};
  EXPECT_EQ(kernlet_session_feed(first.get(), ids_.data(), 6, result_.data(), 200, &progress), KERNLET_OK);
  EXPECT_EQ(allocations(), before);
  alone.feed(ids_, expected_);
  EXPECT_EQ(result_, expected_);

  const BothViews embeddings({3, 64});
  EXPECT_OK(kernlet_session_hidden(first.get(), ids_.data(), 6, result_.data(), 64, nullptr));
  EXPECT_OK(kernlet_session_hidden_from_embeddings(first.get(), embeddings.c(), &result_[64], 128, nullptr));
  alone.hidden(ids_, std::span(expected_).first(64));
  alone.hidden(embeddings.cpp(), std::span(expected_).subspan(64, 128));
  EXPECT_EQ(result_, expected_);

  int64_t context = 0, position = 0, rewound = 1;
  EXPECT_OK(kernlet_session_context(first.get(), &context));
  EXPECT_OK(kernlet_session_position(first.get(), &position));
  EXPECT_OK(kernlet_session_rewind(first.get(), 0));
  EXPECT_OK(kernlet_session_position(first.get(), &rewound));
  EXPECT_EQ(std::tuple(context, position, rewound), std::tuple(50, 16, 0));
}

TEST_F(CModels, ASamplerDrawsAsInCpp) {
  const kernlet_sampling_options options{1.5F, 20, 0.8F, 7};
  const auto sampler = made(kernlet_sampler_free, kernlet_sampler_new, 100, &options);
  Sampler same(100, {1.5F, 20, 0.8F, 7});
  const Floats logits = gaussian_floats(100, 0);
  for (int draw = 0; draw < 30; ++draw) {
    int32_t id = -1;
    EXPECT_OK(kernlet_sampler_sample(sampler.get(), logits.data(), 100, &id));
    EXPECT_EQ(id, same.sample(logits));
  }
}

TEST_F(CModels, ProgressCanCancel) {
  const kernlet_progress cancelling{[](void*, double done) { return done < 0.4; }, nullptr};
  kernlet_language_model* unfinished = nullptr;
  EXPECT_EQ(kernlet_language_model_new(source_.c_str(), nullptr, &cancelling, nullptr, &unfinished),
            KERNLET_CANCELLED);
  const auto session = new_session(new_model().get());
  EXPECT_EQ(kernlet_session_feed(session.get(), ids_.data(), 6, nullptr, 0, &cancelling), KERNLET_CANCELLED);
  int64_t position = 1;
  EXPECT_OK(kernlet_session_position(session.get(), &position));
  EXPECT_EQ(position, 0);
}

TEST_F(CModels, EachThreadHasItsOwnMessage) {
  kernlet_language_model* model = nullptr;
  EXPECT_C_ERROR(kernlet_language_model_new("no such.gguf", nullptr, nullptr, nullptr, &model),
                 "no such.gguf");
  std::thread([&] {
    EXPECT_STREQ(kernlet_last_error(), "");
    const kernlet_model_options options{nullptr, nullptr, "metal"};
    EXPECT_C_ERROR(kernlet_language_model_new(source_.c_str(), &options, nullptr, nullptr, &model),
                   "device is 'metal'; expected one of cpu, cuda");
  }).join();
  EXPECT_TRUE(has_status(KERNLET_OK, KERNLET_OK, "no such.gguf"));

  const auto loaded = new_model();
  kernlet_session* const none[] = {nullptr};
  EXPECT_C_ERROR(kernlet_language_model_step(loaded.get(), none, ids_.data(), 1, result_.data(), 100),
                 "a session is NULL");
  EXPECT_C_ERROR(kernlet_language_model_step(loaded.get(), none, ids_.data(), 1025, nullptr, 0),
                 "1025 sessions");
  EXPECT_C_ERROR(kernlet_session_feed(new_session(loaded.get()).get(), nullptr, 1, nullptr, 0, nullptr),
                 "ids is NULL");
}

TEST_F(CModels, AFlowSamplerGivesTheBitsOfCpp) {
  const kernlet_policy_options narrow{"bf16", nullptr};
  const auto head = made(kernlet_flow_head_free, kernlet_flow_head_new, source_.c_str(), &narrow, nullptr);
  const auto sampler = made(kernlet_flow_sampler_free, kernlet_flow_sampler_new, head.get(), nullptr);
  const FlowHead same(source_, {DType::bf16});
  kernlet_flow_info info{};
  EXPECT_OK(kernlet_flow_head_info(head.get(), &info));
  EXPECT_EQ(std::tuple(info.action_size, info.condition_size, info.weight_bytes),
            std::tuple(7, 64, same.info().weight_bytes));

  const Floats condition = gaussian_floats(64, 0), noise = gaussian_floats(7, 1);
  same.sampler().sample(condition, noise, std::span(expected_).first(7));
  same.sampler().sample(condition, noise, std::span(expected_).subspan(7, 7), {5, Solver::rk4});
  EXPECT_OK(kernlet_flow_sampler_sample(sampler.get(), condition.data(), 64, noise.data(), 7, nullptr,
                                        result_.data(), 7));
  const kernlet_flow_options options{5, "rk4"};
  int64_t left = 0;
  EXPECT_OK(kernlet_flow_sampler_start(sampler.get(), condition.data(), 64, noise.data(), 7, &options));
  EXPECT_OK(kernlet_flow_sampler_advance(sampler.get(), 2, &left));
  EXPECT_EQ(left, 3);
  EXPECT_C_ERROR(kernlet_flow_sampler_action(sampler.get(), &result_[7], 7), "3 of 5 steps are left");
  EXPECT_OK(kernlet_flow_sampler_advance(sampler.get(), left, &left));
  EXPECT_OK(kernlet_flow_sampler_action(sampler.get(), &result_[7], 7));
  EXPECT_EQ(result_, expected_);
}

TEST_F(CModels, ADiffusionPolicyGivesTheBitsOfCpp) {
  const CheckpointFolder folder = small_diffusion_policy();
  const auto policy = made(kernlet_diffusion_policy_free, kernlet_diffusion_policy_new,
                           folder.path.string().c_str(), nullptr, nullptr);
  DiffusionPolicy same(folder.path);
  kernlet_diffusion_info info{};
  EXPECT_OK(kernlet_diffusion_policy_info(policy.get(), &info));
  ASSERT_EQ(std::tuple(info.input_count, info.action_size, info.condition_size, info.horizon,
                       info.observation_steps, info.action_steps, info.weight_bytes),
            std::tuple(2, 2, 22, 8, 2, 3, same.info().weight_bytes));
  EXPECT_STREQ(info.inputs[1].key, "camera");
  EXPECT_EQ(Dims(std::span(info.inputs[1].shape, info.inputs[1].rank)), Dims({3, 20, 24}));

  const Floats condition = gaussian_floats(22, 0), noise = gaussian_floats(16, 1),
               draws = gaussian_floats(32, 2);
  const uint64_t seed = 5;
  const kernlet_diffusion_options given{noise.data(), 16, draws.data(), 32, 2, nullptr},
      ddim{nullptr, 0, nullptr, 0, 0, "ddim"};
  const auto part = [&](size_t index, size_t size = 16) {
    return std::span(expected_).subspan(16 * index, size);
  };
  EXPECT_OK(
      kernlet_diffusion_policy_denoise(policy.get(), noise.data(), 9, condition.data(), 22, &result_[0], 16));
  same.denoise(noise, 9, condition, part(0));
  EXPECT_OK(
      kernlet_diffusion_policy_sample(policy.get(), condition.data(), 22, &given, nullptr, &result_[16], 16));
  same.sample(condition, part(1), {noise, draws, 2});
  EXPECT_OK(
      kernlet_diffusion_policy_sample(policy.get(), condition.data(), 22, &ddim, &seed, &result_[32], 16));
  same.sample(condition, part(2), {.scheduler = Scheduler::ddim}, seed);

  const BothViews state({3});
  std::vector<uint8_t> image(size_t{20} * 24 * 3, 77);
  const int64_t image_shape[] = {20, 24, 3};
  const kernlet_observed observation[] = {{"camera", {image.data(), KERNLET_U8, 3, image_shape, nullptr}},
                                          {"observation.state", *state.c()}};
  EXPECT_OK(kernlet_diffusion_policy_reset(policy.get(), &seed));
  EXPECT_OK(kernlet_diffusion_policy_act(policy.get(), observation, 2, nullptr, &result_[48], 2));
  same.reset(seed);
  same.act(std::vector<Observed>{{"camera", {image.data(), {20, 24, 3}}}, {"observation.state", state.cpp()}},
           part(3, 2));
  EXPECT_EQ(result_, expected_);

  int64_t queued = 0;
  EXPECT_OK(kernlet_diffusion_policy_queued_actions(policy.get(), &queued));
  EXPECT_EQ(queued, 2);
  EXPECT_C_ERROR(kernlet_diffusion_policy_act(policy.get(), observation, 1, nullptr, &result_[48], 2),
                 "observation.state");
  EXPECT_C_ERROR(kernlet_diffusion_policy_act(policy.get(), observation, 257, nullptr, &result_[48], 2),
                 "at most 256");
}

// Fails each allocation of `make` in turn. Under AddressSanitizer, that also shows what leaks.
template <class Handle, class Make>
void expect_every_failure_reported(size_t smallest, void (*release)(Handle*), const Make& make) {
  int refusals = 0;
  int64_t index = 0;
  for (bool failed = true; failed;) {
    Handle* handle = nullptr;
    kernlet_status status = KERNLET_OK;
    failed = failing_allocation(index++, smallest, [&] { status = make(&handle); });
    ASSERT_EQ(status, handle != nullptr ? KERNLET_OK : KERNLET_OUT_OF_MEMORY) << kernlet_last_error();
    ASSERT_TRUE(failed || handle != nullptr);
    refusals += handle == nullptr;
    release(handle);
  }
  EXPECT_GT(refusals, 0);
}

TEST_F(CModels, AFailedAllocationIsAStatus) {
  const auto model = new_model();
  const auto head = made(kernlet_flow_head_free, kernlet_flow_head_new, source_.c_str(), nullptr, nullptr);
  expect_every_failure_reported(0, kernlet_session_free, [&](auto out) {
    return kernlet_session_new(model.get(), 8, nullptr, nullptr, out);
  });
  expect_every_failure_reported(0, kernlet_flow_sampler_free,
                                [&](auto out) { return kernlet_flow_sampler_new(head.get(), nullptr, out); });
  expect_every_failure_reported(0, kernlet_executor_free,
                                [&](auto out) { return kernlet_executor_new(5, out); });
  // The JSON library makes smaller ones than these in its destructors, where none can be reported.
  expect_every_failure_reported(4096, kernlet_language_model_free, [&](auto out) {
    return kernlet_language_model_new(source_.c_str(), nullptr, nullptr, nullptr, out);
  });
}

}  // namespace
}  // namespace kernlet
