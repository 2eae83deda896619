#include "kernlet/language_model.h"
#include "support/policy_files.h"
#include "support/product.h"
#include "support/targets.h"

namespace kernlet {
namespace {

constexpr int64_t kVocabulary = 100;

std::vector<int32_t> some_ids(int64_t count) {
  std::vector<int32_t> ids(count);
  Random random(0);
  for (int32_t& id : ids) id = static_cast<int32_t>(random.next() % kVocabulary);
  return ids;
}

Floats logits_in_chunks(Session session, std::span<const int32_t> ids, size_t chunk) {
  Floats logits(ids.size() * kVocabulary);
  for (size_t first = 0; first < ids.size(); first += chunk) {
    const size_t count = std::min(chunk, ids.size() - first);
    session.feed(ids.subspan(first, count),
                 std::span(logits).subspan(first * kVocabulary, count * kVocabulary));
  }
  return logits;
}

TEST(Mamba, GivesTheSameBitsForAnyChunksThreadsAndTunedTarget) {
  const CheckpointFolder folder = mamba_with_flow_head();
  // More than one batch.
  const std::vector<int32_t> ids = some_ids(270);
  ThreadPool one(1), three(3);
  for (const Format format : {Format::f32, Format::bf16, Format::q8_0}) {
    Floats tuned;
    on_every_target([&] {
      ModelOptions options;
      options.weights = format;
      const LanguageModel model(folder.path, options);
      const Floats whole = logits_in_chunks(model.session({}, one), ids, ids.size());
      for (const size_t chunk : {1, 17})
        EXPECT_EQ(logits_in_chunks(model.session({}, three), ids, chunk), whole) << chunk;
      Floats last(kVocabulary);
      model.session({}, three).feed(ids, last);
      EXPECT_EQ(last, Floats(whole.end() - kVocabulary, whole.end()));
      if (isa() == "portable") return;
      if (tuned.empty()) tuned = whole;
      EXPECT_EQ(whole, tuned);
    });
  }
}

TEST(Mamba, IsAsItWasAfterACancelledCallOrARefusedRewind) {
  const LanguageModel model(mamba_with_flow_head().path);
  const std::vector<int32_t> ids = some_ids(9);
  Session disturbed = model.session(), plain = model.session();
  Floats logits(kVocabulary), expected(kVocabulary);
  disturbed.feed(ids, logits);
  const Floats first = logits;
  EXPECT_REFUSED(disturbed.feed(ids, logits, [](double) { throw Error("cancelled"); }), "cancelled");
  EXPECT_REFUSED(disturbed.rewind(4), "only to 0");
  EXPECT_EQ(disturbed.position(), 9);

  disturbed.feed(ids, logits);
  for (int turn = 0; turn < 2; ++turn) plain.feed(ids, expected);
  EXPECT_EQ(logits, expected);
  EXPECT_NE(logits, first);
  disturbed.reset();
  disturbed.feed(ids, logits);
  EXPECT_EQ(logits, first);
}

}  // namespace
}  // namespace kernlet
