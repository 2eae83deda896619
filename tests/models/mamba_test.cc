#include "kernlet/language_model.h"
#include "support/policy_files.h"
#include "support/product.h"
#include "support/targets.h"

namespace kernlet {
namespace {

TEST(Mamba, GivesTheSameBitsForAnyChunksThreadsAndTunedTarget) {
  const CheckpointFolder folder = mamba_with_flow_head();
  // More than one batch.
  const std::vector<int32_t> ids = mamba_ids(270);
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
      Floats last(kMambaVocabulary);
      model.session({}, three).feed(ids, last);
      EXPECT_EQ(last, Floats(whole.end() - kMambaVocabulary, whole.end()));
      if (isa() == "portable") return;
      if (tuned.empty()) tuned = whole;
      EXPECT_EQ(whole, tuned);
    });
  }
}

TEST(Mamba, IsAsItWasAfterACancelledCallOrARefusedRewind) {
  const LanguageModel model(mamba_with_flow_head().path);
  const std::vector<int32_t> ids = mamba_ids(9);
  Session disturbed = model.session(), plain = model.session();
  Floats logits(kMambaVocabulary), expected(kMambaVocabulary);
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
