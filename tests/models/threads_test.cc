// Models under many callers. ThreadSanitizer runs these too.

#include <thread>

#include "kernlet/diffusion_policy.h"
#include "kernlet/flow_head.h"
#include "support/policy_files.h"
#include "support/random_decoder.h"
#include "support/targets.h"

namespace kernlet {
namespace {

template <class Body>
void on_threads(int count, const Body& body) {
  std::vector<std::thread> running(count);
  for (int index = 0; index < count; ++index) running[index] = std::thread(body, index);
  for (std::thread& thread : running) thread.join();
}

TEST(Threads, EightHaveTheirOwnSessionsOnOneModelAndOneOversubscribedPool) {
  const auto decoder = random_decoder(DecoderKind::experts, {Format::q4_0, Format::bf16});
  const std::vector<int32_t> ids = random_ids(*decoder, 24);
  DecoderState alone(decoder, {}, default_executor());
  const Floats expected = feed(alone, *decoder, ids);
  ThreadPool pool(4 * threads() + 1);
  on_threads(8, [&](int index) {
    DecoderState state(decoder, {}, pool);
    Floats logits;
    for (size_t first = 0; first < ids.size(); first += index + 1) {
      const Floats part = feed(
          state, *decoder, std::span(ids).subspan(first, std::min<size_t>(index + 1, ids.size() - first)));
      logits.insert(logits.end(), part.begin(), part.end());
    }
    EXPECT_EQ(logits, expected) << index;
  });
}

// Whether the call went through. It may be refused for the one reason alone.
template <class Call>
bool is_served(const Call& call) {
  try {
    call();
    return true;
  } catch (const Error& error) {
    EXPECT_NE(std::string_view(error.what()).find("in use by another call"), std::string_view::npos)
        << error.what();
    return false;
  }
}

TEST(Threads, ASessionRefusesEveryChangeDuringAnother) {
  const CheckpointFolder folder = mamba_with_flow_head();
  const LanguageModel model(folder.path);
  Session session = model.session();
  const std::vector<int32_t> ids = mamba_ids(5);
  Floats logits(kMambaVocabulary), other(kMambaVocabulary), expected(kMambaVocabulary);
  session.feed(ids, logits, [&](double) {
    on_threads(1, [&](int) {
      EXPECT_FALSE(is_served([&] { session.feed(ids, other); }));
      EXPECT_FALSE(is_served([&] { session.hidden(ids, {}); }));
      EXPECT_FALSE(is_served([&] { session.reset(); }));
      EXPECT_EQ(session.position(), 0);
      EXPECT_FALSE(is_served([&] { model.step(std::array{&session}, std::span(ids).first(1), other); }));
    });
  });
  model.session().feed(ids, expected);
  EXPECT_EQ(logits, expected);
  EXPECT_EQ(session.position(), 5);
}

// Two threads make one call until both have been served and one has been refused.
template <class Call>
int served_in_a_race(const Call& call) {
  std::atomic<int> served[2] = {}, refused = 0;
  on_threads(2, [&](int index) {
    while (served[index] == 0 || refused == 0) ++(is_served([&] { call(index); }) ? served[index] : refused);
  });
  return served[0] + served[1];
}

TEST(Threads, TwoThatShareASessionASamplerOrAPolicyGetErrorsAndNoWrongResult) {
  const CheckpointFolder folder = mamba_with_flow_head(), of_policy = small_diffusion_policy();
  const LanguageModel model(folder.path);
  Session shared = model.session(), alone = model.session();
  const std::vector<int32_t> ids = mamba_ids(3);
  const int feeds = served_in_a_race([&](int) { shared.feed(ids, {}); });
  for (int turn = 0; turn < feeds; ++turn) alone.feed(ids, {});
  EXPECT_EQ(shared.position(), 3 * feeds);
  EXPECT_EQ(logits_in_chunks(std::move(shared), ids, 3), logits_in_chunks(std::move(alone), ids, 3));

  const auto expect_own_results = [](size_t size, const auto& compute) {
    Floats expected[] = {Floats(size), Floats(size)};
    for (int index : {0, 1}) compute(index, expected[index]);
    served_in_a_race([&](int index) {
      Floats result(size);
      compute(index, result);
      EXPECT_EQ(result, expected[index]);
    });
  };
  FlowSampler sampler = FlowHead(folder.path).sampler();
  expect_own_results(7, [&](int index, Floats& out) { sampler.sample(Floats(64, index), Floats(7), out); });
  DiffusionPolicy policy(of_policy.path);
  expect_own_results(16, [&](int index, Floats& out) { policy.sample(Floats(22), out, {}, index); });
}

}  // namespace
}  // namespace kernlet
